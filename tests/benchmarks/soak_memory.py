"""A real soak of an hour under a daemon: does any process grow?"""

import statistics
import time
from collections import defaultdict

from .harness import benchmark
from support import sysfs
from support.daemon import Daemon
from support.runs import python_meter

MINUTES = 61

with benchmark() as (bench, targets), Daemon(bench) as daemon:
    for index, name in enumerate(("cpu", "gpu", "soc", "ddr")):
        sysfs.thermal_zone(bench.sysroot, index, name, 50_000)
    sysfs.cpu_policy(bench.sysroot, 0, 1_800_000, 1_800_000)
    daemon.start(config={"power": {"command": python_meter()}, "soak": {"ceiling_c": 95}})
    flags = ("--threads", "1", "--duration", f"{MINUTES}m", "--remote", daemon.endpoint)
    client = bench.start("soak", "--models", "mobilenetv2", *flags)
    client.wait_for("items/s")
    watched = {name: daemon.run.service(name) for name in ("inference", "monitor", "aggregator")}
    watched |= {"supervisor": daemon.run.process, "client": client.process}
    began, samples = time.monotonic(), defaultdict(list)
    written = daemon.run.process.io_counters().write_bytes
    while (minute := (time.monotonic() - began) / 60) < 60:
        for name, process in watched.items():
            memory = process.memory_info()
            samples[f"{name}, RSS"].append((minute, memory.rss / 2**20))
            # A kernel that reclaims cold library pages lowers RSS, and leaves this alone.
            samples[f"{name}, anonymous"].append((minute, (memory.rss - memory.shared) / 2**20))
        time.sleep(5)
    written_mb = (daemon.run.process.io_counters().write_bytes - written) / 2**20
    bench.verify(client.finish(patience_s=600))
    print(client.stdout)
    print(f"the supervisor wrote {written_mb:.1f} MB in the hour")
    for name, series in samples.items():
        early = [mb for minute, mb in series if 5 <= minute <= 15]
        late = [mb for minute, mb in series if minute >= 50]
        print(f"{name}: {statistics.fmean(early):.2f} MB, then {statistics.fmean(late):.2f} MB")
        furthest = max(max(late) - min(early), max(early) - min(late))
        targets.at_most(f"{name}, MB between the furthest readings", furthest, 2)
