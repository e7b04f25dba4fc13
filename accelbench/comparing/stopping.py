"""When a comparison may stop. Looking after every pair would raise its error from 5% to 25%."""

from __future__ import annotations

import math
import statistics

from accelbench.comparing import intervals
from accelbench.comparison import Change, Ended, Evidence, Pair
from accelbench.measure.histogram import LOG_RATIO, percentile_ns
from accelbench.report import Disclosure

ALPHA = 0.05
LEAST_PAIRS, MOST_PAIRS = 3, 300
# Each of these looks spends a little of the error, and the look at the budget's end the rest.
LOOKS = (6, 9, 13, 18, 25, 35, 50, 75, 120, 200)
_EARLY_ALPHA = 0.002
_LAST_ALPHA = ALPHA - _EARLY_ALPHA * len(LOOKS)


def why_stop(evidence: Evidence, *, has_time: bool) -> Ended | None:
    """Asked after each pair."""
    count = len(evidence.pairs)
    windows = (turns.window for turns in evidence.pairs[-1].sides)
    if any(window and window.status == "wrong_output" for window in windows):
        return "wrong_output"
    if count in LOOKS:
        interval = _change(evidence, _EARLY_ALPHA).interval_percent
        if intervals.verdict(interval, evidence.plan.threshold_percent) != "inconclusive":
            return "verdict"
    if count >= MOST_PAIRS:
        return "most_pairs"
    return None if has_time or count < LEAST_PAIRS else "budget"


def latency_change(evidence: Evidence) -> Change:
    return _change(evidence, _EARLY_ALPHA if evidence.ended == "verdict" else _LAST_ALPHA)


def observation(pair: Pair) -> float:
    """The median over its rounds: the two slices of a round met the same machine."""
    rounds = zip(pair.baseline.slice_p50_ns, pair.candidate.slice_p50_ns, strict=True)
    return statistics.median(math.log(candidate / baseline) for baseline, candidate in rounds)


def _change(evidence: Evidence, alpha: float) -> Change:
    estimate = intervals.paired([observation(pair) for pair in evidence.pairs], alpha)
    contenders = (evidence.baseline, evidence.candidate)
    steps = (
        resolution(contender.disclosure, percentile_ns(turns.histogram, 50))
        for contender, turns in zip(contenders, evidence.pairs[0].sides, strict=True)
    )
    return estimate.at_least(max(steps)).as_change()


def resolution(told: Disclosure, call_ns: float) -> float:
    """Processes that agree to the last step of a histogram or a coarse clock show nothing finer."""
    tick_ns = 1000 * told.browser.timer_resolution_us if told.browser else 0
    return max(LOG_RATIO, math.log1p(tick_ns / call_ns))
