import os
import subprocess
import sys

import anyio
import pytest

from accelbench.host import cpus
from accelbench.host.headroom import MB, Headroom
from accelbench.services.supervisor.memory_guard import MemoryGuard

from support.sysfs import put


def machine(root, cgroup):
    put(root, "proc/self", cgroup=cgroup)
    put(root, "proc", meminfo="MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 4194304 kB")


@pytest.mark.parametrize(
    ("cgroup", "folder", "files", "threads"),
    [
        ("0::/a/b", "a/b", {"cpu.max": "max 100000"}, 8),
        ("0::/a/b", "a/b", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", "a", {"cpu.max": "300000 100000"}, 3),
        ("0::/not/mounted/here", "", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/d", "cpu/d", {"cpu.cfs_quota_us": 400000, "cpu.cfs_period_us": 100000}, 4),
        ("3:cpu,cpuacct:/d", "cpu/d", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_threads_keep_within_a_containers_quota(tmp_path, cgroup, folder, files, threads):
    machine(tmp_path, cgroup)
    put(tmp_path, f"sys/fs/cgroup/{folder}", **files)
    assert cpus.default_threads(range(8), tmp_path) == threads


def test_two_hyperthreads_are_one_core(tmp_path):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3"]):
        put(tmp_path, f"sys/devices/system/cpu/cpu{cpu}/topology", thread_siblings_list=siblings)
    assert cpus.default_threads({0, 1, 2, 3}, tmp_path) == 2
    assert cpus.default_threads({0, 2}, tmp_path) == 1


def test_a_run_pinned_to_one_cpu_uses_one_thread(bench, relu):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        run = bench(
            "run", "--models", relu, "--batches", "1", "--repeats", "0", "--min-seconds", "0.1"
        )
    finally:
        os.sched_setaffinity(0, allowed)
    assert run.result["backend"]["threads"] == 1


@pytest.mark.parametrize(
    ("cgroup", "folder", "limit", "usage", "prefix"),
    [
        ("0::/job", "job", "memory.max", "memory.current", ""),
        ("4:memory:/job", "memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ],
)
def test_headroom_is_the_containers_where_that_is_less(
    tmp_path, cgroup, folder, limit, usage, prefix
):
    machine(tmp_path, cgroup)
    assert Headroom(tmp_path).available() == 4096 * MB
    statistics = f"anon 1\n{prefix}inactive_file {100 * MB}\n{prefix}active_file {50 * MB}"
    files = {limit: 1024 * MB, usage: 900 * MB, "memory.stat": statistics}
    put(tmp_path, f"sys/fs/cgroup/{folder}", **files)
    headroom = Headroom(tmp_path)
    assert (headroom.total, headroom.available()) == (1024 * MB, 274 * MB)


@pytest.mark.asyncio
@pytest.mark.parametrize(("swapped_kb", "is_stopped"), [(400, False), (40_960, True)])
async def test_a_process_in_swap_is_stopped_though_memory_looks_free(
    tmp_path, swapped_kb, is_stopped
):
    machine(tmp_path, "0::/")
    put(tmp_path, "proc/77", status=f"VmRSS: 9 kB\nVmSwap: {swapped_kb} kB")
    guard = MemoryGuard(None, tmp_path)
    with anyio.move_on_after(0.1):
        await guard.watch(77)
    assert ("40 MB of it swapped out" in (guard.tripped or "")) == is_stopped


def test_the_peak_forgets_what_was_freed_before_the_reset():
    code = (
        "from accelbench.host import own_memory as m\n"
        "ballast = b'x' * 200_000_000; del ballast\n"
        "before = m.peak_bytes(); assert m.reset_peak(); print(before - m.peak_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) > 190_000_000
