"""Latency histograms with logarithmic buckets: percentiles, merging and soundness."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence

from accelbench.report import Backend, Histogram, Latency

RATIO = 1.001
LOG_RATIO = math.log(RATIO)
PERCENTILES = (50, 90, 95, 99)


def lower_edge_ns(bucket: float) -> float:
    return math.exp(bucket * LOG_RATIO)


def percentile_ns(histogram: Histogram, percent: int) -> float:
    """The middle of the bucket with the nearest-rank call: within half a bucket of that call."""
    return _call_ns(histogram, -(-sum(histogram.counts) * percent // 100))


def median_ns(histogram: Histogram) -> float:
    """Between the two middle calls. Of a few, the nearest rank would favour an even number."""
    calls = sum(histogram.counts)
    return (_call_ns(histogram, (calls + 1) // 2) + _call_ns(histogram, calls // 2 + 1)) / 2


def _call_ns(histogram: Histogram, rank: int) -> float:
    totals = list(itertools.accumulate(histogram.counts))
    bucket = histogram.buckets[bisect.bisect_left(totals, rank)]
    middle = lower_edge_ns(bucket + histogram.width / 2)
    return float(min(max(middle, histogram.min_ns), histogram.max_ns))


def latency_ms(histogram: Histogram) -> Latency:
    return Latency(
        **{f"p{percent}": percentile_ns(histogram, percent) / 1e6 for percent in PERCENTILES},
        mean=histogram.total_ns / sum(histogram.counts) / 1e6,
        min=histogram.min_ns / 1e6,
        max=histogram.max_ns / 1e6,
    )


def merge(parts: Sequence[Histogram], width: int) -> Histogram:
    """All their calls, in buckets of `width`, which must be a multiple of each one's own."""
    counts: Counter[int] = Counter()
    for part in parts:
        for bucket, count in zip(part.buckets, part.counts, strict=True):
            counts[bucket - bucket % width] += count
    buckets = sorted(counts)
    return Histogram(
        buckets=buckets,
        counts=[counts[bucket] for bucket in buckets],
        min_ns=min(part.min_ns for part in parts),
        max_ns=max(part.max_ns for part in parts),
        total_ns=sum(part.total_ns for part in parts),
        width=width,
    )


def is_sound(histogram: Histogram) -> bool:
    """Whether its buckets agree with its extremes and its total."""
    buckets, counts, width = histogram.buckets, histogram.counts, histogram.width
    if not buckets or len(buckets) != len(counts) or min(counts) < 1:
        return False

    def within(value: int, low: float, high: float) -> bool:
        return low * (1 - 1e-9) <= value <= high * (1 + 1e-9)

    least, most = (
        sum(lower_edge_ns(b + step) * count for b, count in zip(buckets, counts, strict=True))
        for step in (0, width)
    )
    # A coarse clock's latencies of 0 ns are counted as 1 ns.
    zeros = counts[0] if buckets[0] == 0 else 0
    return (
        all(early < late for early, late in itertools.pairwise(buckets))
        and within(histogram.min_ns, lower_edge_ns(buckets[0]), lower_edge_ns(buckets[0] + width))
        and within(histogram.max_ns, lower_edge_ns(buckets[-1]), lower_edge_ns(buckets[-1] + width))
        and within(histogram.total_ns, max(1, least - zeros), most)
    )


def fills(histogram: Histogram, span_ns: int, backend: Backend, *, is_paced: bool) -> bool:
    """Whether these calls take that long. Each window of several streams is rounded up."""
    spare_ns = span_ns * backend.streams - histogram.total_ns
    rounding_ns = (backend.streams - 1) * sum(histogram.counts)
    return spare_ns >= 0 and (spare_ns <= rounding_ns or is_paced or backend.self_timed)
