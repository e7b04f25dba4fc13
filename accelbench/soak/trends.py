"""Tell a change over a model's intervals from noise (docs/soak.md).

Timing noise wanders at every time scale, so a longer soak does not average it away, and a
textbook standard error would find a trend in most healthy soaks. The ranges here are set by
tests/benchmarks/verdict.py instead. Sums of floats use `fsum`, which no Python version changes.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from accelbench.measure.histogram import LOG_RATIO
from accelbench.report import Histogram
from accelbench.soak_evidence import Interval
from accelbench.soak_report import Estimate

WARM_UP_SHARE = 0.1
_TRIMMED_SHARE = 0.1
_DRIFT_BLOCKS = 12
_BLOCKS_THAT_LAST = 2
_MARGIN_PER_ROUGHNESS = 4.0
_BUCKET_ERROR = 0.005
# Two processes differ by a few percent with no cause; among many, the blocks show that themselves.
_BETWEEN_PROCESSES, _FEW_PROCESSES = 0.04, 6
_MARGIN_PER_SCATTER = 4.0

_GROWTH_BLOCKS, _FEWEST_GROWTH_BLOCKS = 8, 5
_HEAP_STEP_MB = 0.25
_SETTLING_MB = 1.0  # What each further process may still add after it is taken to have settled.
_YOUNG_NS, _YOUNG_MB = 300e9, 4.0  # The climb to a plateau has yet to show that it bends.
_LEVELS_OFF_BELOW = 0.6
_HOUR_NS = 3600e9


class Drift(NamedTuple):
    percent: Estimate
    is_step: bool
    margin: float  # Of the log of latency.


def after(intervals: Sequence[Interval], share: float) -> Sequence[Interval]:
    """Those whose middle lies past this share of their time, and the last in any case."""
    edge_ns = share * load_ns(intervals)
    ends = itertools.accumulate(one.load_ns for one in intervals)
    early = sum(end - one.load_ns / 2 < edge_ns for one, end in zip(intervals, ends, strict=True))
    return intervals[min(early, len(intervals) - 1) :]


def load_ns(intervals: Sequence[Interval]) -> int:
    return sum(one.load_ns for one in intervals)


def calls(intervals: Sequence[Interval]) -> int:
    return sum(sum(one.histogram.counts) for one in intervals)


def service_ns(intervals: Sequence[Interval]) -> float:
    """The mean time of a call. Unlike throughput, it shows a slowdown at a given rate too."""
    return sum(one.histogram.total_ns for one in intervals) / calls(intervals)


def drift(intervals: Sequence[Interval], processes: int) -> Drift | None:
    """The change in typical latency from the warm-up's end to the soak's."""
    settled = after(intervals, WARM_UP_SHARE)
    if len(settled) < _DRIFT_BLOCKS:
        return None
    whole_ns, passed_ns = load_ns(settled), 0
    times, levels = [], []
    for block in _blocks(settled, _DRIFT_BLOCKS):
        block_ns = load_ns(block)
        times.append((passed_ns + block_ns / 2) / whole_ns)
        levels.append(math.fsum(_typical_log(i.histogram) * i.load_ns for i in block) / block_ns)
        passed_ns += block_ns
    # A line through a step would overstate it by up to a half.
    line, step = _fit_line(times, levels), _fit_step(levels, _BLOCKS_THAT_LAST)
    is_step = step.misfit < line.misfit
    change = step.change if is_step else line.change
    margin = math.hypot(
        _MARGIN_PER_ROUGHNESS * _roughness(levels), _between(processes), _BUCKET_ERROR
    )
    value, low, high = (round(100 * math.expm1(change + by), 3) for by in (0, -margin, margin))
    return Drift(Estimate(value=value, low=low, high=high), is_step, margin)


def slowdown_noise_percent(
    intervals: Sequence[Interval], processes: int, slow: Drift | None
) -> float:
    """How much slower than a short burst the rest may be by chance."""
    levels = [math.log(service_ns([one])) for one in intervals]
    # Among the first, which are short like the burst.
    early = levels[: max(2, len(levels) // 2)]
    scatter = statistics.median(abs(late - first) for first, late in itertools.pairwise(early))
    wander = slow.margin if slow else _between(processes)
    return -100 * math.expm1(-math.hypot(_MARGIN_PER_SCATTER * scatter, wander))


def fall_begins(intervals: Sequence[Interval]) -> int:
    """The first interval of the one change in speed that explains the most."""
    levels = [math.log(service_ns([one])) for one in intervals]
    step = _fit_step(levels, 1)
    index, begun = step.at, statistics.fmean(levels[: step.at]) + step.change / 3
    # A gradual fall begins before its steepest part.
    while index > 1 and step.change > 0 and levels[index - 1] > begun:
        index -= 1
    return index


def growth(intervals: Sequence[Interval], processes: int, turn_s: float | None) -> Estimate | None:
    """MB an hour over the last half. `low` is what went on throughout, which a few steps do not."""
    late = [one for one in after(intervals, 0.5) if one.growth_ns]
    if len(late) < _FEWEST_GROWTH_BLOCKS:
        return None
    hours = sum(one.growth_ns for one in late) / _HOUR_NS
    rates = [_growth_rate(block) for block in _blocks(late, min(_GROWTH_BLOCKS, len(late)))]
    rate = _growth_rate(late)
    steady = min(rate, sorted(rates)[len(rates) == _GROWTH_BLOCKS])
    # The least of the first, or a step among them would make any leak seem to level off.
    if statistics.median(rates[-3:]) < _LEVELS_OFF_BELOW * min(rates[:3]):
        steady = min(steady, 0.0)
    # Every turn's climb to its plateau adds up like a leak. Only the first is seen in detail.
    if turn_s and (ending := _end_of_first_turn(intervals, turn_s)):
        steady = min(steady, statistics.median(_growth_rate([one]) for one in ending))
    settling_mb = _SETTLING_MB * (processes // 2) + _YOUNG_MB * (load_ns(intervals) < _YOUNG_NS)
    # One more step may have been about to come, and one release may hide as much growth.
    unseen_mb = _HEAP_STEP_MB + max(abs(one.growth_mb) for one in late)
    return Estimate(
        value=round(rate, 6),
        low=round(steady - (_HEAP_STEP_MB + settling_mb) / hours, 6),
        high=round(rate + unseen_mb / hours, 6),
    )


def _end_of_first_turn(intervals: Sequence[Interval], turn_s: float) -> list[Interval]:
    ends = itertools.accumulate(one.load_ns / 1e9 for one in intervals)
    pairs = zip(intervals, ends, strict=True)
    return [one for one, end_s in pairs if turn_s / 2 < end_s <= turn_s and one.growth_ns]


def _growth_rate(intervals: Sequence[Interval]) -> float:
    grown_mb = math.fsum(one.growth_mb for one in intervals)
    return grown_mb * _HOUR_NS / sum(one.growth_ns for one in intervals)


def _blocks(intervals: Sequence[Interval], count: int) -> list[Sequence[Interval]]:
    """Runs of whole intervals, none empty, as near equal in time as that allows."""
    blocks = []
    for left in range(count, 1, -1):
        size = len(intervals) - len(after(intervals, 1 / left))
        size = min(max(size, 1), len(intervals) - left + 1)
        blocks.append(intervals[:size])
        intervals = intervals[size:]
    return [*blocks, intervals]


def _typical_log(histogram: Histogram) -> float:
    """The mean log of the middle calls: spikes do not move it, and two modes do not flip it."""
    total, seen, parts = sum(histogram.counts), 0, []
    first, last = total * _TRIMMED_SHARE, total * (1 - _TRIMMED_SHARE)
    for bucket, count in zip(histogram.buckets, histogram.counts, strict=True):
        if (inside := min(seen + count, last) - max(seen, first)) > 0:
            parts.append(inside * (bucket + histogram.width / 2))
        seen += count
    return math.fsum(parts) / (last - first) * LOG_RATIO


class _Fit(NamedTuple):
    misfit: float
    change: float
    at: int = 0


def _fit_line(times: Sequence[float], levels: Sequence[float]) -> _Fit:
    mid_time, mid_level = statistics.fmean(times), statistics.fmean(levels)
    points = [(t - mid_time, level - mid_level) for t, level in zip(times, levels, strict=True)]
    slope = math.fsum(x * y for x, y in points) / math.fsum(x * x for x, _ in points)
    return _Fit(math.fsum((y - slope * x) ** 2 for x, y in points), slope)


def _fit_step(levels: Sequence[float], fewest: int) -> _Fit:
    count, middle = len(levels), statistics.fmean(levels)
    spread = math.fsum((level - middle) ** 2 for level in levels)
    sums = [0.0, *itertools.accumulate(level - middle for level in levels)]
    fits = []
    for index in range(fewest, count - fewest + 1):
        change = -sums[index] * count / (index * (count - index))
        fits.append(_Fit(spread + change * sums[index], change, index))
    return min(fits)


def _roughness(levels: Sequence[float]) -> float:
    """By second differences, less the two largest, so that no slope, bend or step counts."""
    triples = zip(levels, levels[1:], levels[2:], strict=False)
    return statistics.fmean(sorted(abs(a - 2 * b + c) for a, b, c in triples)[:-2])


def _between(processes: int) -> float:
    return _BETWEEN_PROCESSES * min(1, math.sqrt(_FEW_PROCESSES / processes)) * (processes > 1)
