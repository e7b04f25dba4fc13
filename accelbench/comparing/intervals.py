"""Intervals for a ratio, from a few processes. Each works on logarithms."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from accelbench.comparison import Change, Verdict

_TRIMMED = 0.2  # Of the pairs at each end,
_TRIM_FROM = 10  # once there are so many that the rest still show the spread.


class Estimate(NamedTuple):
    """Of the logarithm of candidate over baseline."""

    middle: float
    margin: float | None

    def at_least(self, margin: float) -> Estimate:
        return self._replace(margin=None if self.margin is None else max(self.margin, margin))

    def as_change(self) -> Change:
        middle, margin = self
        ends = None if margin is None else (_percent(middle - margin), _percent(middle + margin))
        return Change(change_percent=_percent(middle), interval_percent=ends)


def paired(logs: Sequence[float], alpha: float) -> Estimate:
    """The trimmed mean and Tukey and McLaughlin's interval: one spoilt pair does not widen it."""
    count, ordered = len(logs), sorted(logs)
    cut = int(_TRIMMED * count) if count >= _TRIM_FROM else 0
    kept = ordered[cut : count - cut]
    if count < 2:
        return Estimate(kept[0], None)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    variance = (count - 1) * statistics.variance(winsorised) / (len(kept) * (len(kept) - 1))
    return Estimate(statistics.fmean(kept), t_quantile(alpha, len(kept) - 1) * math.sqrt(variance))


def unpaired(baseline: Sequence[float], candidate: Sequence[float], alpha: float) -> Estimate:
    """Welch's interval. A side of one process is taken to vary as the other does."""
    sides = [[math.log(value) for value in side] for side in (baseline, candidate)]
    middle = statistics.fmean(sides[1]) - statistics.fmean(sides[0])
    several = [side for side in sides if len(side) > 1]
    if not several:
        return Estimate(middle, None)
    if len(several) == 1:
        (side,) = several
        variance, freedom = statistics.variance(side) * (1 + 1 / len(side)), len(side) - 1
    else:
        parts = [(statistics.variance(side) / len(side), len(side) - 1) for side in sides]
        variance = sum(part for part, _ in parts)
        doubt = sum(part**2 / degrees for part, degrees in parts)
        freedom = max(1, int(variance**2 / doubt + 1e-9)) if doubt else 1
    return Estimate(middle, t_quantile(alpha, freedom) * math.sqrt(variance))


def verdict(interval_percent: tuple[float, float] | None, threshold_percent: float) -> Verdict:
    """Each verdict takes the whole interval."""
    if interval_percent is None:
        return "inconclusive"
    low, high = interval_percent
    if low > threshold_percent:
        return "slower"
    if high < -threshold_percent:
        return "faster"
    return "same" if -threshold_percent <= low and high <= threshold_percent else "inconclusive"


def t_quantile(alpha: float, freedom: int) -> float:
    """Student's t that is exceeded, either way, with probability `alpha`. SciPy takes 94 MB."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)), by the finite series for whole degrees of freedom."""
    sine, cosine, is_odd = math.sin(angle), math.cos(angle), freedom % 2
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + sine * total) * 2 / math.pi if is_odd else sine * total


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 100.0))  # Two wild processes give a vast margin.
