"""Real comparisons. What they must find on a noisy machine is in benchmarks/comparisons.py."""

import json
import signal
from contextlib import suppress

import psutil
import pytest

from accelbench.comparison import ROLES
from accelbench.host.headroom import MB, Headroom

from support import models, plugins, toolchains
from support.layers import layers
from support.runs import INSTANT_METER, python_meter, wait_until

# No verdict but `same` can come of it, so the exit status does not hang on the machine's speed.
BRIEF = ("--threads", "1", "--budget", "1s", "--threshold", "1000")
ENDLESS = ("--threads", "1", "--budget", "1h", "--threshold", "0")

PLUGIN = """
    import fcntl, json, os, time
    import numpy as np, psutil
    from accelbench import plugin

    class Session(plugin.Session):
        def __init__(self, choice):
            self.log = choice.options.get("log")
            self.held = np.ones(int(choice.options.get("hold_mb", 0)) * 2**20, np.uint8)

        def bind(self, feed):
            def call():
                self.last = np.maximum(feed["x"], 0)
                time.sleep(0.005)
                if self.log:
                    self.look()
            return call

        def look(self):
            rivals = [
                one.status() for one in psutil.Process().parent().children()
                if one.pid != os.getpid() and "accelbench.services.inference" in one.cmdline()
            ]
            with open(self.log, "a") as file:
                seen = [os.getpid(), sorted(os.sched_getaffinity(0)), rivals]
                print(json.dumps(seen), file=file)

        def outputs(self):
            return {"y": self.last}

    class Chip(plugin.Backend):
        kind = plugin.Kind(devices={"cpu": plugin.Device(takes_any_option=True)})

        def identify(self):
            return plugin.Identity(version="1")

        def examine(self, work):
            return plugin.Findings()

        def load(self, work):
            if lock := self.choice.options.get("lock"):
                try:
                    fcntl.flock(os.open(lock, os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    raise plugin.CannotRunError("the chip is in use") from None
            return Session(self.choice)
"""


def start(bench, *arguments, config=None):
    report = bench.folder / "comparison.json"
    return bench.start("compare", *arguments, "--report", report, config=config)


def saved(bench):
    bench("verify", "comparison.json")
    return json.loads((bench.folder / "comparison.json").read_text())


def compare(bench, *arguments, config=None, code=0):
    run = start(bench, *arguments, config=config).finish(code)
    return run, saved(bench)


def install_chip(bench):
    folder = plugins.package(bench.folder / "site", "chip", PLUGIN, backends={"chip": "Chip"})
    plugins.add_to_path(bench, folder)
    return "--backend", "chip"


def test_sides_take_turns_on_one_core_while_the_other_is_stopped(bench, relu):
    log = bench.folder / "calls.log"
    own = ("--option", f"log={log}", "--candidate", "option.gear=2", "--markdown", "pr.md")
    run, found = compare(bench, relu, *install_chip(bench), *own, *BRIEF, "--json")
    assert json.loads(run.stdout) == found
    assert (found["pairs"], found["method"], found["outputs_agree"]) == (3, "slices", True)
    assert found["differences"] == [{"name": "gear", "baseline": None, "candidate": "2"}]
    assert found["memory"] and found["energy"] is None and found["null_reasons"]["energy"]
    assert "3 pairs of fresh processes" in (bench.folder / "pr.md").read_text()

    calls = [json.loads(line) for line in log.read_text().splitlines()]
    assert all(cpus == found["evidence"]["cpus"] and len(cpus) == 1 for _, cpus, _ in calls)
    pids = list(dict.fromkeys(pid for pid, _, _ in calls))
    assert len(pids) == 6
    for pair in zip(pids[::2], pids[1::2], strict=True):
        own = [(pid, rivals) for pid, _, rivals in calls if pid in pair]
        # Until the second one's first call, the first was warming up while it started.
        own = own[[pid for pid, _ in own].index(pair[1]) :]
        states = {state for _, rivals in own for state in rivals}
        assert states - {"running"} == {"stopped"}  # It needs the core to take the signal.
        assert sum(own[n][0] != own[n - 1][0] for n in range(1, len(own))) >= 3


@pytest.mark.slow
def test_a_far_slower_model_fails_the_gate_from_a_laptop_too(bench, daemon, tmp_path):
    quick, slow = (layers(tmp_path / f"{count}.onnx", count, rows=64) for count in (2, 41))
    daemon.start()
    flags = ("--threads", "1", "--budget", "10m", "--remote", daemon.endpoint)
    run, found = compare(bench, quick, slow, *flags, code=1)
    assert (found["verdict"], found["outputs_agree"]) == ("slower", False)
    assert found["evidence"]["ended"] == "verdict" and "Slower: P50 +" in run.stdout
    (job,) = daemon.ask("ListJobs")["jobs"]
    assert (job["kind"], job["study"]) == ("run", "compare")
    assert "Slower: P50 +" in bench("result", job["id"], code=1).stdout


@pytest.mark.slow
def test_a_chip_that_only_one_may_hold_makes_whole_processes_alternate(bench, relu):
    flags = (*install_chip(bench), "--option", f"lock={bench.folder / 'chip.lock'}")
    run, found = compare(bench, relu, relu, *flags, *BRIEF)
    assert (found["method"], found["pairs"]) == ("processes", 3)
    assert "whole processes took turns" in run.stdout and "the chip is in use" in run.stdout


@pytest.mark.slow
def test_so_do_two_that_do_not_fit_in_memory_together(bench, relu):
    flags = (*install_chip(bench), "--option", "hold_mb=2000", *BRIEF)
    config = {"defaults": {"memory_reserve_mb": Headroom().available() / MB - 3200}}
    _, found = compare(bench, relu, relu, *flags, config=config)
    assert found["method"] == "processes" and "memory_reserve_mb" in found["evidence"]["why_apart"]
    assert not any(pair["together"] for pair in found["evidence"]["pairs"])


@pytest.mark.slow
def test_energy_is_compared_only_in_windows_long_enough_for_the_meter(bench, relu):
    flags = (relu, relu, "--power-command", python_meter("5.0"), *BRIEF)
    run, found = compare(bench, *flags, config={"power": INSTANT_METER})
    assert found["energy"] is None and "Energy is not compared" in run.stderr
    budget = found["null_reasons"]["energy"].rpartition("--budget ")[2]
    _, found = compare(bench, *flags, "--budget", budget, config={"power": INSTANT_METER})
    windows = [pair[side]["window"] for pair in found["evidence"]["pairs"][:3] for side in ROLES]
    assert [one["power"]["mean_w"] for one in windows] == pytest.approx([5.0] * 6)
    low, high = found["energy"]["interval_percent"]
    assert low < found["energy"]["change_percent"] < high


@pytest.mark.slow
def test_wrong_answers_end_it_at_once(bench, tmp_path):
    model = models.changed_by_fusion(tmp_path / "fused.onnx")
    run, found = compare(bench, model, "--baseline", "option.optimization=off", *BRIEF, code=1)
    assert (found["verdict"], found["pairs"], found["outputs_agree"]) == ("inconclusive", 1, False)
    assert "candidate's answers are wrong" in run.stdout
    assert all(found["evidence"][side]["disclosure"]["placement"] for side in ROLES)


@pytest.mark.slow
def test_a_fixed_batch_is_the_batch_of_both_or_is_refused(bench, relu, tmp_path):
    four, two = (models.relu(tmp_path / f"{size}.onnx", batch=size) for size in (4, 2))
    assert compare(bench, relu, four, *BRIEF)[1]["batch"] == 4
    refused = bench("compare", two, four, *BRIEF, code=2)
    assert "The candidate cannot run at batch 2" in refused.stderr


@pytest.mark.slow
def test_a_side_that_fails_is_named(bench, relu, tmp_path):
    pinned = models.pinned_by_reshape(tmp_path / "pinned.onnx")
    (page := bench.folder / "pr.md").write_text("### Same")
    run = bench("compare", relu, pinned, "--batch", "2", "--markdown", page, *BRIEF, code=1)
    assert page.read_text().startswith("### Not compared\n\nthe candidate failed")
    assert "the candidate failed" in run.stderr and run.stdout == ""


@pytest.mark.slow
def test_ctrl_c_saves_the_pairs_so_far_with_no_verdict(bench, relu):
    run = start(bench, relu, relu, *ENDLESS)
    run.wait_for("pair 3")
    run.process.send_signal(signal.SIGINT)
    run.finish(130).assert_nothing_is_left()
    found = saved(bench)
    assert found["verdict"] == "inconclusive" and found["pairs"] >= 2 and found["interrupted"]


@pytest.mark.slow
def test_a_stopped_side_dies_with_a_killed_daemon_and_the_job_starts_again(bench, daemon, relu):
    daemon.start()
    job = bench("compare", relu, relu, *BRIEF, "--detach").stdout.strip()
    daemon.wait_for_step(job, "pair 2")
    wait_until(lambda: any(map(is_stopped, daemon.run.descendants())), "a side to be stopped")
    daemon.kill()
    daemon.start_again()
    assert json.loads(bench("watch", job, "--json").stdout)["pairs"] == 3


def is_stopped(process):
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False


@pytest.mark.slow
@pytest.mark.parametrize(("toolchain", "backend"), [("openvino",) * 2, ("browser", "browser:wasm")])
def test_another_runtime_takes_turns_with_ours(bench, tmp_path, toolchain, backend):
    toolchains.use(bench, toolchain)
    model = layers(tmp_path / "net.onnx", 8, rows=64)
    own = ("--candidate", f"backend={backend}", "--precision", "fp32")
    run = start(bench, model, *own, *BRIEF)
    run.wait_for("pair 2")
    assert run.process.wait(200) in (0, 1)
    run.assert_nothing_is_left()
    found = saved(bench)
    assert (found["method"], found["outputs_agree"], found["pairs"]) == ("slices", True, 3)
    assert "backend" in [one["name"] for one in found["differences"]]
