"""Notices a child that is about to drive the machine into swap or wake the OOM killer."""

from __future__ import annotations

from pathlib import Path

import anyio

from accelbench.host.headroom import MB, Headroom

# About the fastest that a process can touch new pages; it sets how soon to look again.
_BYTES_PER_S = 4096 * MB
_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.02, 0.5
_MOST_SWAPPED = 16 * MB


class MemoryGuard:
    def __init__(self, reserve_mb: float | None, root: Path = Path("/")) -> None:
        self._headroom = Headroom(root)
        self._reserve = self._headroom.reserve(reserve_mb)
        self.tripped: str | None = None

    async def watch(self, pid: int) -> None:
        """Returns only when the process must be stopped."""
        while (available := self._headroom.available()) > self._reserve:
            # With zram the kernel swaps long before memory runs low, and RSS then reads too small.
            if (swapped := self._headroom.swapped(pid)) > _MOST_SWAPPED:
                self.tripped = f"was stopped with {swapped / MB:.0f} MB of it swapped out"
                return
            soonest_s = (available - self._reserve) / _BYTES_PER_S
            await anyio.sleep(min(max(soonest_s, _SHORTEST_WAIT_S), _LONGEST_WAIT_S))
        self.tripped = (
            f"was stopped with {available / MB:.0f} MB of memory left, before the machine ran out "
            f"(memory_reserve_mb keeps {self._reserve / MB:.0f} MB free)"
        )
