"""The scheduler's counts of who had the CPUs, and of how long this process waited for one."""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from accelbench.diagnosis_evidence import Process, Usage
from accelbench.errors import one_line
from accelbench.host import cgroups, cpus, helpers
from accelbench.host.files import field, read_optional

_MOST_NAMED, _LEAST_NAMED_CORES = 5, 0.05
_STEAL_COLUMN = 8


class Counts(NamedTuple):
    wall_ns: int
    own_ns: int
    waited_ns: dict[str, int]  # By thread, since some come and go.
    busy_ns: int | None
    stolen_ns: int
    over_quota_ns: int | None
    major_faults: int

    def since(self, before: Counts) -> Usage:
        span_ns = self.wall_ns - before.wall_ns
        own_ns, stolen_ns = self.own_ns - before.own_ns, self.stolen_ns - before.stolen_ns
        waited = other = stolen = over_quota = None
        if self.waited_ns:
            each = (ns - before.waited_ns.get(thread, 0) for thread, ns in self.waited_ns.items())
            waited = round(sum(each) / span_ns, 3)
        if self.busy_ns is not None and before.busy_ns is not None:
            other = round(max(0, self.busy_ns - before.busy_ns - own_ns - stolen_ns) / span_ns, 3)
            stolen = round(stolen_ns / span_ns, 3)
        if self.over_quota_ns is not None and before.over_quota_ns is not None:
            # The kernel adds up the time of each CPU that it held.
            held_ns = self.over_quota_ns - before.over_quota_ns
            over_quota = round(100 * held_ns / max(span_ns, held_ns + own_ns), 1)
        return Usage(
            own_cores=round(max(0, own_ns) / span_ns, 3),
            waited_cores=waited,
            other_cores=other,
            stolen_cores=stolen,
            over_quota_percent=over_quota,
            major_faults_per_s=round((self.major_faults - before.major_faults) / span_ns * 1e9, 1),
        )


class Counters:
    """Of this process and the helpers that its backend has started by now."""

    def __init__(self) -> None:
        self._cpus, self._helpers = cpus.allowed_cpus(), helpers.own_pids()
        self._groups = cgroups.folders("cpu", Path("/"))

    def read(self) -> Counts:
        return Counts(
            wall_ns=time.monotonic_ns(),
            own_ns=time.process_time_ns() + helpers.cpu_ns(self._helpers),
            waited_ns=_waited_ns([os.getpid(), *self._helpers]),
            busy_ns=cpus.busy_ns(self._cpus),
            stolen_ns=_stolen_ns(self._cpus),
            over_quota_ns=_over_quota_ns(self._groups),
            major_faults=resource.getrusage(resource.RUSAGE_SELF).ru_majflt,
        )

    def others_seconds(self) -> dict[tuple[int, str], float]:
        """The CPU time of each other process that may run on these CPUs. Never its arguments."""
        own, seconds = {os.getpid(), *self._helpers}, {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                may_use = getattr(process, "cpu_affinity", lambda: self._cpus)()
                if process.pid not in own and self._cpus.intersection(may_use):
                    seconds[process.pid, process.name()] = sum(process.cpu_times()[:2])
        return seconds


def busiest(
    before: dict[tuple[int, str], float], after: dict[tuple[int, str], float], span_s: float
) -> list[Process]:
    every = (
        Process(name=one_line(key[1], 60), pid=key[0], cores=round(used / span_s, 2))
        for key, seconds in after.items()
        if (used := seconds - before.get(key, 0)) >= _LEAST_NAMED_CORES * span_s
    )
    return sorted(every, key=lambda one: -one.cores)[:_MOST_NAMED]


def _waited_ns(pids: Iterable[int]) -> dict[str, int]:
    """Empty on a kernel that keeps no such count, where the file is missing or all zeros."""
    files = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    counts = {file.parent.name: read_optional(file).split() for file in files}
    return {thread: int(row[1]) for thread, row in counts.items() if row and row[0] != "0"}


def _stolen_ns(allowed: Collection[int]) -> int:
    names = {f"cpu{cpu}" for cpu in allowed}
    rows = (line.split(maxsplit=9) for line in read_optional("/proc/stat").splitlines())
    ticks = sum(int(row[_STEAL_COLUMN]) for row in rows if row[0] in names and row[_STEAL_COLUMN:])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def _over_quota_ns(groups: Iterable[Path]) -> int | None:
    counts = []
    for text in (read_optional(group / "cpu.stat") for group in groups):
        for name, to_ns in (("throttled_usec ", 1000), ("throttled_time ", 1)):
            if (count := field(text, name)) is not None:
                counts.append(count * to_ns)
    return sum(counts) if counts else None
