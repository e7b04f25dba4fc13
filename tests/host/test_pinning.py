import subprocess
import sys

import psutil

from accelbench.host import guard, pinning

from support.runs import wait_until


def describe(root, facts):
    for cpu, (siblings, capacity) in enumerate(facts):
        folder = root / f"sys/devices/system/cpu/cpu{cpu}"
        (folder / "topology").mkdir(parents=True)
        (folder / "topology/thread_siblings_list").write_text(siblings)
        (folder / "cpu_capacity").write_text(str(capacity))


def test_big_cores_come_before_little_ones(tmp_path):
    describe(tmp_path, [("0", 1024), ("1", 1024), ("2", 400), ("3", 400)])
    chosen = [pinning.best(count, range(4), tmp_path) for count in (1, 3, 9)]
    assert chosen == [[1], [0, 1, 3], [0, 1, 2, 3]]
    assert pinning.best(1, {2, 3}, tmp_path) == [3]


def test_two_threads_do_not_share_a_core(tmp_path):
    describe(tmp_path, [("0-1", 1024), ("0-1", 1024), ("2-3", 1024), ("2-3", 1024)])
    assert pinning.best(2, range(4), tmp_path) == [1, 3]


def test_a_pause_stops_guarded_helpers_and_none_outlives_a_kill():
    guarded = [sys.executable, "-I", "-S", guard.__file__, "sleep", "600"]
    code = (
        "import subprocess, time\n"
        f"held = subprocess.Popen({guarded}, stdin=subprocess.PIPE, start_new_session=True)\n"
        "time.sleep(600)"
    )
    with psutil.Popen([sys.executable, "-S", "-c", code], stderr=subprocess.DEVNULL) as child:
        try:
            wait_until(lambda: len(child.children(recursive=True)) == 2, "its helper")
            watchman, helper = child.children(recursive=True)
            wait_until(lambda: helper.name() == "sleep", "the helper to start")
            pause = pinning.Pause(child.pid)
            for act, state in ((pause.stop, "stopped"), (pause.go_on, "sleeping")) * 2:
                act()
                wait_until(lambda state=state: child.status() == helper.status() == state, state)
            pause.stop()
            assert watchman.status() != "stopped"
        finally:
            child.kill()
    wait_until(lambda: not helper.is_running() or helper.status() == "zombie", "its end", 15)
