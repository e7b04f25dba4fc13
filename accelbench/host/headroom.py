"""How much more memory can be taken before the machine swaps or the kernel kills."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import psutil

from accelbench.host import cgroups
from accelbench.host.files import field, read_int, read_optional

MB = 2**20
# Per version of cgroups: the limit, the use, and the prefix of the whole subtree's statistics.
_GROUP_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


class _GroupLimit(NamedTuple):
    limit: int
    usage_file: Path
    stat_prefix: str

    def available(self) -> int:
        statistics = read_optional(self.usage_file.with_name("memory.stat"))
        # The page cache counts as use, but the kernel drops it before it kills.
        cache = sum(
            field(statistics, f"{self.stat_prefix}{kind}_file ") or 0
            for kind in ("active", "inactive")
        )
        return self.limit - (read_int(self.usage_file) or 0) + cache


class Headroom:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._meminfo = root / "proc/meminfo"
        machine = self._machine("MemTotal:") or psutil.virtual_memory().total
        self._groups = [
            _GroupLimit(limit, folder / usage, prefix)
            for folder in cgroups.folders("memory", root)
            for name, usage, prefix in _GROUP_FILES
            if (limit := read_int(folder / name)) is not None and limit < machine
        ]
        self.total: int = min([machine, *(group.limit for group in self._groups)])

    def available(self) -> int:
        machine = self._machine("MemAvailable:")
        if machine is None:
            machine = psutil.virtual_memory().available
        return min([machine, *(group.available() for group in self._groups)])

    def swapped(self, pid: int) -> int:
        """How much of a process's memory is in swap."""
        return (field(read_optional(self._root / f"proc/{pid}/status"), "VmSwap:") or 0) * 1024

    def reserve(self, asked_mb: float | None) -> float:
        """The bytes that are to stay free."""
        return min(max(self.total // 16, 96 * MB), 1024 * MB) if asked_mb is None else asked_mb * MB

    def _machine(self, name: str) -> int | None:
        kilobytes = field(read_optional(self._meminfo), name)
        return None if kilobytes is None else kilobytes * 1024


def kernel_oom_kills() -> int:
    return field(read_optional("/proc/vmstat"), "oom_kill ") or 0
