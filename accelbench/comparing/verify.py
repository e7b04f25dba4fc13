"""Compute a comparison's figures and its verdict again from its pairs."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from accelbench.comparing import stopping
from accelbench.comparing.conclude import conclude
from accelbench.comparison import ROLES, Comparison, Evidence
from accelbench.measure.figures import summarise
from accelbench.measure.histogram import is_sound
from accelbench.report import Record
from accelbench.verification.discrepancy import Discrepancy, differences

_WORDING = ("reason", "notes", "differences")


def verify_comparison(claimed: Comparison, evidence: Evidence) -> list[Discrepancy]:
    try:
        if faults := list(_soundness(evidence)):
            return faults
        computed = conclude(claimed, evidence)
    except (ArithmeticError, LookupError, ValueError):
        return [Discrepancy("evidence", "has values that cannot be computed with")]
    computed = replace(computed, **{key: getattr(claimed, key) for key in _WORDING})
    return list(_differences(claimed, computed, ""))


def _soundness(evidence: Evidence) -> Iterator[Discrepancy]:
    if not 0 < len(evidence.pairs) <= stopping.MOST_PAIRS:
        yield Discrepancy("evidence.pairs", "are too few or too many")
        return
    for index, pair in enumerate(evidence.pairs):
        for role, turns in zip(ROLES, pair.sides, strict=True):
            key, calls = f"evidence.pairs[{index}].{role}", turns.histogram
            if not is_sound(calls):
                yield Discrepancy(f"{key}.histogram", "does not add up")
            elif not all(calls.min_ns <= p50 <= calls.max_ns for p50 in turns.slice_p50_ns):
                yield Discrepancy(f"{key}.slice_p50_ns", "lie outside the histogram")
            if (run := turns.window) and run.evidence:
                again = summarise(run.batch, run.windows, run.evidence, None, run.null_reasons)
                yield from _differences(run, again, f"{key}.window")


def _differences(claimed: Record, computed: Record, key: str) -> Iterator[Discrepancy]:
    """Through JSON, so that an interval is a list of numbers, each compared as one."""
    first, second = (msgspec.json.decode(msgspec.json.encode(one)) for one in (claimed, computed))
    return differences(first, second, key)
