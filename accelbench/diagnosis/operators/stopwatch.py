"""Time calls, less what their thread waited for a core: another process's turn is not theirs."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from accelbench.host.files import read_optional

# The scheduler cuts into few calls that are shorter, and reading its count would cool their caches.
_LONG_NS = 500_000


def time_calls(call: Callable[[], object], calls: int, typical_ns: float | None) -> list[int]:
    """With no `typical_ns`, the waits stay in."""
    clock, times = time.monotonic_ns, []
    is_long = typical_ns is not None and typical_ns >= _LONG_NS
    for _ in range(calls):
        # The count is read inside the stamps, or a wait outside them could be taken off.
        began = clock()
        waited = _waited_ns() if is_long else 0
        inner = clock()
        call()
        took = clock() - inner
        if is_long:
            waited = _waited_ns() - waited
            took = min(took, clock() - began - waited)
        times.append(took)
    return times


def quick(times: Sequence[float]) -> float:
    """The lower quartile. Disturbances only ever add, and would pass for a difference."""
    return sorted(times)[len(times) // 4]


def _waited_ns() -> int:
    """0 where the kernel does not count it."""
    fields = read_optional("/proc/thread-self/schedstat").split()
    return int(fields[1]) if len(fields) > 1 else 0
