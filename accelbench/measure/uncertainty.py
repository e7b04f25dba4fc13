"""How far a window's energy may be off, at about 95% confidence (docs/power.md).

It leaves out the sensor's calibration, of which the readings say nothing.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

from accelbench.measure import energy
from accelbench.report import PowerTrace, Series, Window

# Neighbouring readings are alike, so the scatter is taken between a few long parts.
_PARTS = 5
_STUDENTS_T = 2.776  # For that many parts.
_DECIMALS = range(4)


def joules(trace: PowerTrace, windows: Sequence[Window]) -> float:
    """The windows' errors are added in full, since they may well agree."""
    pairs = zip(trace.per_window, windows, strict=True)
    return sum(_of_window(trace, series, window) for series, window in pairs)


def resolution_w(watts: Iterable[float]) -> float:
    """The last decimal place that the readings use, or 0 if that is finer than matters."""
    seen = set(watts)
    places = (n for n in _DECIMALS if all(abs(one - round(one, n)) < 1e-9 for one in seen))
    return next((10.0**-n for n in places), 0.0)


def _of_window(trace: PowerTrace, series: Series, window: Window) -> float:
    span_ns = window.end_ns - window.start_ns
    seconds = span_ns / 1e9
    cuts = [window.start_ns + span_ns * part // _PARTS for part in range(_PARTS + 1)]
    parts_w = [energy.joules(series, *cut) * _PARTS / seconds for cut in itertools.pairwise(cuts)]
    # Straight lines between few readings smooth the parts, and would hide some of the scatter.
    smoothing = math.sqrt(1 + min(1.0, trace.period_ns * _PARTS / span_ns))
    scatter_w = _STUDENTS_T * statistics.stdev(parts_w) * smoothing
    # A misplaced window gains at one edge what it loses at the other, but for their difference.
    edges = min(trace.doubt_ns / 1e9, seconds) * max(scatter_w, abs(parts_w[-1] - parts_w[0]))
    if trace.method == "counter":  # It misses nothing between its readings.
        return math.hypot(edges, trace.step_ns / 1e9 * statistics.fmean(parts_w))
    sampling = seconds * scatter_w / math.sqrt(_PARTS)
    return math.hypot(edges, sampling, seconds * trace.resolution_w / 2)
