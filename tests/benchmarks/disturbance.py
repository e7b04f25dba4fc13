"""What the other processes cost the one that is being measured.

A real run is held in a long window. First its onlookers' CPU time and memory are read. Then its
inference process is paused, and this process runs the same loop on the same model in its place,
so that the calls can be sorted by whether everything else was running or paused.
"""

import time
from pathlib import Path

from .harness import benchmark, cpu_seconds
from .slices import change_in_p50
from support import sysfs
from support.runs import python_meter

WATCH_S = 30


def replay_a_board(root):
    sysfs.rapl_zone(root)
    for index, name in enumerate(("cpu", "gpu", "soc", "ddr")):
        sysfs.thermal_zone(root, index, name, 50_000)
    sysfs.cpu_policy(root, 0, 1_800_000, 1_800_000)
    sysfs.cpu_policy(root, 4, 2_400_000, 2_400_000)


def watch(run, targets):
    watched = {name: run.service(name) for name in ("supervisor", "monitor", "aggregator")}
    watched["client"] = run.process
    before = {name: cpu_seconds(process) for name, process in watched.items()}
    time.sleep(WATCH_S)
    percent = {
        name: (cpu_seconds(one) - before[name]) / WATCH_S * 100 for name, one in watched.items()
    }
    pss_mb = {name: process.memory_full_info().pss / 2**20 for name, process in watched.items()}
    for name in watched:
        print(f"{name}: {percent[name]:.2f}% of a core, {pss_mb[name]:.1f} MB")
    targets.at_most("onlookers, % of one core", sum(percent.values()) - percent["client"], 2)
    targets.at_most("onlookers, MB of PSS", sum(pss_mb.values()) - pss_mb["client"], 90)


def alternate(run, model, targets):
    inference = run.service("inference")
    inference.suspend()
    others = [run.process, *(one for one in run.descendants() if one != inference)]
    targets.at_most("change in P50, %", abs(change_in_p50(model, others, "sampling")), 1)


with benchmark() as (bench, targets):
    replay_a_board(bench.sysroot)
    del bench.env["PYTHONPATH"]  # The real NVIDIA binding, for its real size.
    model = Path(bench("fetch", "mobilenetv2").stdout.strip())
    flags = ("--batches", "1", "--min-seconds", "1h", "--power-command", python_meter())
    run = bench.start("run", "--models", "mobilenetv2", *flags)
    run.wait_for("batch 1: measuring")
    time.sleep(4)
    watch(run, targets)
    alternate(run, model, targets)
