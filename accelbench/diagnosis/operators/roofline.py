"""The roofline: an operator takes at least as long as its MACs do, and as its bytes do."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from accelbench.backend_findings import Executed
from accelbench.diagnosis.operators.costs import Cost
from accelbench.errors import one_line
from accelbench.operator_evidence import Bound, Operator, Roofs

_LONGEST_NAME = 160
_MOST_TYPES = 60
_REASONS = {
    "macs": "it could not be matched to counted nodes of the graph",
    "moved_bytes": "its shapes are not known",
}
Number = TypeVar("Number", int, float)


def bandwidth(roofs: Roofs, working_set_bytes: float) -> float:
    """That of the next smaller working set, so that the estimate stays a lower bound."""
    smaller = [one for one in roofs.bandwidths if one.working_set_bytes <= working_set_bytes]
    return (smaller or roofs.bandwidths[:1])[-1].bytes_per_s


def rows(
    executed: Sequence[Executed],
    costs: Sequence[Cost],
    times_ms: Sequence[float | None],
    call_ms: float,
    roofs: Roofs | None,
    why_untimed: str,
) -> list[Operator]:
    """In the order that they ran."""
    # An operator's activations were just written, but a whole call has passed over its weights.
    weights = sum(
        cost.weight_bytes / max(1, one.turns) for one, cost in zip(executed, costs, strict=True)
    )
    starts = itertools.accumulate((time or 0 for time in times_ms), initial=0.0)
    found = []
    for one, cost, time_ms, start_ms in zip(executed, costs, times_ms, starts, strict=False):
        estimate_ms, bound = _estimate(cost, one.turns, weights, roofs) if roofs else (None, None)
        unknown = {key: why for key, why in _REASONS.items() if getattr(cost, key) is None}
        if estimate_ms is None:
            unknown["estimate_ms"] = "its work is not known" if roofs else "there are no roofs"
        if time_ms is None:
            unknown["time_ms"] = why_untimed
        found.append(
            Operator(
                name=one_line(one.name, _LONGEST_NAME),
                operator=one_line(one.operator, _LONGEST_NAME),
                count=max(1, round(one.turns)),
                fell_back=one.fell_back,
                time_ms=time_ms,
                share=None if time_ms is None else time_ms / call_ms,
                macs=cost.macs,
                moved_bytes=cost.moved_bytes,
                estimate_ms=estimate_ms,
                bound=bound,
                start_ms=None if time_ms is None else start_ms,
                null_reasons=unknown,
            )
        )
    return found


def slowest_first(operators: Iterable[Operator]) -> list[Operator]:
    def weight(one: Operator) -> tuple[float, float, int]:
        return one.time_ms or 0, one.estimate_ms or 0, one.macs or 0

    return sorted(operators, key=weight, reverse=True)


def by_type(operators: Sequence[Operator]) -> list[Operator]:
    groups: defaultdict[tuple[str, bool], list[Operator]] = defaultdict(list)
    for one in operators:
        groups[one.operator, one.fell_back].append(one)
    found = slowest_first(summed(name, own) for (name, _), own in groups.items())
    if len(found) <= _MOST_TYPES:
        return found
    return [*found[: _MOST_TYPES - 1], summed("(others)", found[_MOST_TYPES - 1 :])]


def summed(name: str, operators: Sequence[Operator]) -> Operator:
    estimate_ms = _total([one.estimate_ms for one in operators])
    return Operator(
        name=name,
        operator=name,
        count=sum(one.count for one in operators),
        fell_back=all(one.fell_back for one in operators),
        time_ms=_total([one.time_ms for one in operators]),
        share=_total([one.share for one in operators]),
        macs=_total([one.macs for one in operators]),
        moved_bytes=_total([one.moved_bytes for one in operators]),
        estimate_ms=estimate_ms,
        bound=main_bound(operators) if estimate_ms else None,
        null_reasons={key: why for one in operators for key, why in one.null_reasons.items()},
    )


def main_bound(operators: Sequence[Operator], more_compute_ms: float = 0) -> Bound:
    compute, memory = (
        sum(one.estimate_ms or 0 for one in operators if one.bound == bound)
        for bound in ("compute", "memory")
    )
    return "compute" if compute + more_compute_ms > memory else "memory"


def _estimate(
    cost: Cost, turns: float, weights: float, roofs: Roofs
) -> tuple[float | None, Bound | None]:
    if cost.macs is None or cost.activation_bytes is None:
        return None, None
    compute_s = cost.macs / roofs.macs_per_s
    memory_s = cost.activation_bytes / bandwidth(roofs, cost.activation_bytes / turns)
    # In a loop, a weight was last read one turn ago.
    memory_s += cost.weight_bytes / bandwidth(
        roofs, cost.weight_bytes / turns if turns > 1 else weights
    )
    if not (compute_s or memory_s):
        return 0.0, None
    return 1e3 * max(compute_s, memory_s), "compute" if compute_s > memory_s else "memory"


def _total(values: Sequence[Number | None]) -> Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if len(known) == len(values) else None
