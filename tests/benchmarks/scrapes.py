"""What do scrapes cost the supervisor and the aggregator, with every subject's totals in use?"""

import time

from accelbench.services.supervisor.observations import MOST_SUBJECTS

from .harness import benchmark, cpu_seconds
from support import models, sysfs
from support.daemon import Daemon, free_port
from support.scraping import get, scrape

PHASE_S, UNCACHED_S = 30, 1.2


def cost(processes, port, pause_s):
    """The share of a core, and the number of scrapes."""
    before, began, count = sum(map(cpu_seconds, processes)), time.monotonic(), 0
    while time.monotonic() - began < PHASE_S:
        if port:
            count += get(port)[0] == 200
        time.sleep(pause_s)
    return (sum(map(cpu_seconds, processes)) - before) / (time.monotonic() - began), count


with benchmark() as (bench, targets), Daemon(bench) as daemon:
    sysfs.thermal_zone(bench.sysroot, 0, "cpu", 60_000)
    relu, port = models.relu(bench.folder / "relu.onnx"), free_port()
    daemon.start(config={"daemon": {"metrics_port": port}, "defaults": {"threads": 1}})
    with daemon.client() as client:
        sweep = {"batches": list(range(1, MOST_SUBJECTS + 1)), "min_seconds": 0.01, "repeats": 0}
        client.wait(client.submit(relu, settings=sweep).id)
        client.submit(relu, settings={"rate_hz": 50}, soak={"duration_seconds": 3600})
    page = scrape(port, lambda page: page.value("missed_deadlines_total") is not None)
    processes = daemon.run.process, daemon.run.service("aggregator")
    quiet, _ = cost(processes, None, 1)
    steady, count = cost(processes, port, UNCACHED_S)
    each_s = (steady - quiet) * PHASE_S / count
    print(
        f"{len(page.samples)} series, {len(page.data) / 1000:.0f} kB, {1000 * each_s:.0f} ms each"
    )
    targets.at_most("scraped every 15 s, % of a core", 100 * each_s / 15, 0.5)
    targets.at_most(
        "scraped without pause, % of a core", 100 * (cost(processes, port, 0)[0] - quiet), 5
    )
