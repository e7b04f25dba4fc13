"""Energy over a window, from sampled watts or from a counter of joules."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence

from accelbench.report import PowerTrace, Series, Window


def covers(series: Series, window: Window) -> bool:
    return (
        len(series.t_ns) == len(series.values) >= 2
        and series.t_ns[0] <= window.start_ns < window.end_ns <= series.t_ns[-1]
        and all(early < late for early, late in itertools.pairwise(series.t_ns))
    )


def joules(series: Series, start_ns: int, end_ns: int) -> float:
    """The integral of the straight lines between readings, cut at the window's edges."""
    first, last = _value_at(series, start_ns), _value_at(series, end_ns)
    if series.unit == "J":
        return last - first
    inside = slice(
        bisect.bisect_right(series.t_ns, start_ns), bisect.bisect_left(series.t_ns, end_ns)
    )
    times = [start_ns, *series.t_ns[inside], end_ns]
    return running_joules(times, [first, *series.values[inside], last])[-1]


def total_joules(trace: PowerTrace, windows: Sequence[Window]) -> float:
    return sum(
        joules(series, window.start_ns, window.end_ns)
        for series, window in zip(trace.per_window, windows, strict=True)
    )


def counted_watts(counter: Series) -> float:
    """From its first reading to its last, which must be two."""
    return (counter.values[-1] - counter.values[0]) * 1e9 / (counter.t_ns[-1] - counter.t_ns[0])


def running_joules(t_ns: Sequence[int], watts: Sequence[float]) -> list[float]:
    steps = (
        (watts[i] + watts[i + 1]) / 2 * (t_ns[i + 1] - t_ns[i]) / 1e9 for i in range(len(t_ns) - 1)
    )
    return list(itertools.accumulate(steps, initial=0.0))


def _value_at(series: Series, t_ns: int) -> float:
    after = min(bisect.bisect_right(series.t_ns, t_ns), len(series.t_ns) - 1)
    share = (t_ns - series.t_ns[after - 1]) / (series.t_ns[after] - series.t_ns[after - 1])
    return series.values[after - 1] + share * (series.values[after] - series.values[after - 1])
