"""Which CPUs to hold a measurement to, and how to keep a process from running at all."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from accelbench.host import guard
from accelbench.host.files import read_int, read_optional

_GUARD = str(Path(*Path(guard.__file__).parts[-2:]))


def can_pin() -> bool:
    return hasattr(os, "sched_setaffinity")


def best(count: int, cpus: Collection[int], root: Path = Path("/")) -> list[int]:
    """The quickest, on cores of their own where possible. CPU 0, which serves interrupts, last."""

    def fact(cpu: int, name: str) -> Path:
        return root / f"sys/devices/system/cpu/cpu{cpu}" / name

    taken: Counter[str] = Counter()
    merit = {}
    for cpu in sorted(cpus, reverse=True):
        core = read_optional(fact(cpu, "topology/thread_siblings_list")) or str(cpu)
        speeds = (
            read_int(fact(cpu, name)) for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq")
        )
        merit[cpu] = (-taken[core], *(speed or 0 for speed in speeds), cpu)
        taken[core] += 1
    return sorted(sorted(cpus, key=merit.__getitem__, reverse=True)[:count])


class Pause:
    """Stops a child and its helpers: a runtime's idle threads spin for a while after each call.

    Only what is sure to be killed with this process is stopped, which is the child itself and
    whatever runs under a guard. A guard has to stay awake for that.
    """

    def __init__(self, pid: int) -> None:
        self._processes: list[psutil.Process] = []
        with suppress(psutil.Error):
            self._processes.append(child := psutil.Process(pid))
            for helper in child.children():
                with suppress(psutil.Error):
                    if any(word.endswith(_GUARD) for word in helper.cmdline()):
                        self._processes += helper.children(recursive=True)

    def stop(self) -> None:
        for process in self._processes:
            with suppress(psutil.Error):
                process.suspend()

    def go_on(self) -> None:
        for process in reversed(self._processes):
            with suppress(psutil.Error):
                process.resume()
