"""How many CPUs this process may use, and how busy they are."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from accelbench.host import cgroups
from accelbench.host.files import read_optional


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_threads(cpus: Collection[int], root: Path = Path("/")) -> int:
    """One per physical core among `cpus`, and no more than a container's quota can keep running.

    The runtime's own default counts the whole machine, which a quota then throttles.
    """
    topology = root / "sys/devices/system/cpu"
    cores = {
        read_optional(topology / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        for cpu in cpus
    }
    return max(1, int(min([len(cores), *_quotas(root)])))


def busy_ns(cpus: Collection[int]) -> int | None:
    """Time since boot that `cpus` were working, or were taken away by a hypervisor."""
    names = {f"cpu{cpu}" for cpu in cpus}
    ticks = 0
    for line in read_optional("/proc/stat").splitlines():
        name, *values = line.split(maxsplit=9)
        if name in names and len(values) >= 8:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, values[:8])
            ticks += user + nice + system + irq + softirq + steal
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK") if ticks else None


def _quotas(root: Path) -> Iterator[float]:
    for folder in cgroups.folders("cpu", root):
        words = read_optional(folder / "cpu.max").split() or [
            read_optional(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(words) == 2 and all(word.isdigit() for word in words):
            yield int(words[0]) / int(words[1])
