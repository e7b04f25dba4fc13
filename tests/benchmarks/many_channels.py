"""The monitor's CPU time with 40 channels or more, during a real run's window."""

import json
import time

from .harness import benchmark, cpu_seconds
from support import boards, sysfs

WATCH_S = 60

with benchmark() as (bench, targets):
    root = bench.sysroot
    boards.agx_orin(bench)
    sysfs.rapl_zone(root)
    for index in range(1, 20):
        sysfs.thermal_zone(root, index, f"zone{index}", 50_000)
    for index in range(1, 4):
        sysfs.cpu_policy(root, index, 1_800_000, 1_800_000 + index)
        sysfs.put(root, f"sys/class/devfreq/engine{index}", cur_freq=10**9)
    for kind in ("cpu", "memory", "io"):
        sysfs.put(root, "proc/pressure", **{kind: "some avg10=0.00 avg60=0.00 avg300=0.00 total=1"})
    sensors = json.loads(bench("env", "--json").stdout)["sensors"]
    channels = sum(sensor["unit"] is not None for sensor in sensors)
    assert channels >= 40, channels
    run = bench.start("run", "--models", "mobilenetv2", "--batches", "1", "--min-seconds", "1h")
    run.wait_for("batch 1: measuring")
    time.sleep(4)
    watched = {name: run.service(name) for name in ("monitor", "aggregator")}
    before = {name: cpu_seconds(process) for name, process in watched.items()}
    time.sleep(WATCH_S)
    percent = {n: (cpu_seconds(one) - before[n]) / WATCH_S * 100 for n, one in watched.items()}
    print(f"{channels} channels; the aggregator took {percent['aggregator']:.2f}% of a core")
    targets.at_most("monitor, % of one core", percent["monitor"], 1.5)
