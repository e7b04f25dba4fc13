"""Percentiles from a latency histogram with 0.1% buckets."""

from __future__ import annotations

import bisect
import itertools
import math

from accelbench.report import Histogram

RATIO = 1.001
LOG_RATIO = math.log(RATIO)


def lower_edge_ns(bucket: float) -> float:
    return math.exp(bucket * LOG_RATIO)


def percentile_ns(histogram: Histogram, percent: int) -> float:
    """The middle of the bucket with the nearest-rank call: within 0.05% of that call."""
    totals = list(itertools.accumulate(histogram.counts))
    rank = -(-totals[-1] * percent // 100)
    middle = lower_edge_ns(histogram.buckets[bisect.bisect_left(totals, rank)] + 0.5)
    return float(min(max(middle, histogram.min_ns), histogram.max_ns))
