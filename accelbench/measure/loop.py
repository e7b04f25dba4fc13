"""The timed loop, and the warm-up before it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from accelbench.measure.stamps import Stamps

Call = Callable[[], object]

WARMUP_LIMIT_S = 3.0
_ROUND_NS = 100_000_000
_ROUND_CAPACITY = 100_000
_SETTLED_WITHIN = 0.03
_MEDIAN_OF_LAST = 500


def time_calls(call: Call, stamps: memoryview, least_ns: int, least_calls: int) -> int:
    """Call until both minimums are met or `stamps` is full, and return the number of calls.

    The clock is read once between calls, so the latencies add up to the window exactly.
    """
    clock = time.monotonic_ns
    index = 0
    stamps[0] = now = clock()
    deadline = now + least_ns
    for index in range(1, len(stamps)):
        call()
        stamps[index] = now = clock()
        if now >= deadline and index >= least_calls:
            break
    return index


def keep_loaded(call: Call, seconds: float) -> None:
    """The same load, untimed, for a sensor that averages or lags."""
    clock = time.monotonic_ns
    deadline = clock() + int(seconds * 1e9)
    while clock() < deadline:
        call()


class Warmth(NamedTuple):
    calls: int
    settled: bool
    typical_ns: float


def warm_up(call: Call, least_calls: int) -> Warmth:
    """Run rounds of a tenth of a second until two in a row have the same median."""
    stamps = Stamps(_ROUND_CAPACITY).view
    deadline = time.monotonic() + WARMUP_LIMIT_S
    calls, previous = 0, None
    while True:
        count = time_calls(call, stamps, _ROUND_NS, 1)
        calls += count
        first = max(0, count - _MEDIAN_OF_LAST)
        median = max(1, statistics.median(stamps[i + 1] - stamps[i] for i in range(first, count)))
        settled = previous is not None and abs(median - previous) <= _SETTLED_WITHIN * previous
        if calls >= least_calls and (settled or time.monotonic() >= deadline):
            return Warmth(calls, settled, median)
        previous = median
