"""Thirty simulated days: memory, disk, the report's size and the error of its P99."""

import anyio
import psutil

from accelbench import report_file
from accelbench.verification.verify import verify

from .harness import benchmark
from support.long_soak import LongSoak

DAYS = 30

with benchmark() as (bench, targets):
    soak, by_day = LongSoak(bench.folder, DAYS), {}
    soak.calls_by_us.fill(0)  # Or its pages would count as growth when they are first touched.

    def note(share, aggregator_pid):
        if (day := int(share * DAYS)) not in by_day:
            rss_mb = [
                psutil.Process(pid).memory_info().rss / 2**20 for pid in (aggregator_pid, None)
            ]
            disk_mb = sum(file.stat().st_size for file in bench.folder.glob("jobs.*")) / 2**20
            by_day[day] = (*rss_mb, disk_mb)
            print(
                "day {}: aggregator {:.1f} MB, store {:.1f} MB, disk {:.1f} MB".format(
                    day, *by_day[day]
                ),
                flush=True,
            )

    written = psutil.Process().io_counters().write_chars
    report = anyio.run(soak.run, note)
    written_mb = (psutil.Process().io_counters().write_chars - written) / 2**20
    print(f"written to the database and its log: {written_mb / DAYS:.0f} MB a day")
    assert verify(report) == []
    later = [by_day[day] for day in range(1, DAYS)]
    for index, name in enumerate(("aggregator", "journal and store")):
        targets.at_most(
            f"{name}, MB grown after day 1", max(day[index] for day in later) - later[0][index], 2
        )
    targets.at_most("MB on disk", max(day[2] for day in later), 100)
    targets.at_most("MB of report", len(report_file.to_json(report)) / 2**20, 5)
    error = report.soak.models[0].latency_ms.p99 / soak.exact_p99_ms() - 1
    targets.at_most(f"error of the P99 of {soak.calls_by_us.sum():,} calls, %", abs(error) * 100, 1)
