"""A comparison's evidence with chosen figures."""

import math

from msgspec.structs import replace

from accelbench.comparing import stopping
from accelbench.comparing.conclude import conclude
from accelbench.comparison import ComparePlan, Contender, Evidence, Pair, Turns
from accelbench.report import Backend

from . import reports
from .evidence import histogram_of

_BASE_NS = 3_000_000
_CALLS = histogram_of([_BASE_NS // 4, _BASE_NS, _BASE_NS * 4])
_BACKEND = Backend(name="onnxruntime", version="1", device="cpu", precision="fp32", threads=1)
CONTENDER = Contender(model=reports.own_model(), backend=_BACKEND, disclosure=reports.disclosure())


def pair(*log_ratios, windows=(None, None)):
    """One round for each ratio."""
    slices = [_BASE_NS] * len(log_ratios), [_BASE_NS * math.exp(one) for one in log_ratios]
    baseline, candidate = (
        Turns(slice_p50_ns=own, histogram=_CALLS, window=window)
        for own, window in zip(slices, windows, strict=True)
    )
    return Pair(baseline=baseline, candidate=candidate, together=True)


def evidence(pairs, threshold=1.0, **changes):
    fields = {
        "plan": ComparePlan(threshold_percent=threshold, budget_s=50, batch=None),
        "batch": 1,
        "cpus": [1],
        "slice_ms": 25,
        "baseline": CONTENDER,
        "candidate": CONTENDER,
        "ended": "budget",
        "pairs": pairs,
    }
    return Evidence(**fields | changes)


def played(draw, most, threshold):
    """Pair after pair of `draw()`, until the rule stops it or `most` have used up the budget."""
    pairs, ended = [], None
    while not ended:
        pairs.append(pair(draw()))
        so_far = evidence(pairs, threshold)
        ended = stopping.why_stop(so_far, has_time=len(pairs) < most)
    return replace(so_far, ended=ended)


def comparison(pairs, threshold=1.0, **changes):
    return conclude(reports.report("Pi"), evidence(pairs, threshold, **changes))
