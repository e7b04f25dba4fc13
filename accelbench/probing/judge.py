"""The check that a run makes, on a call for each item."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from accelbench.measure import feeds
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors
from accelbench.probing.results import DOUBTFUL

_MORE_THAN_ROUNDING = 0.1  # Of the tolerance, which is meant for the errors of many nodes.


class Judgement(NamedTuple):
    problem: str | None = None
    doubt: str | None = None  # Of one node that passes. In fp16, a Relu passes for a Gelu.


def outputs(right: Sequence[Tensors], given: Sequence[Tensors], precision: str) -> Judgement:
    worst = worst_deviation(right, given, feeds.rounds(1), precision)
    if not worst.passed:
        allows = f"is off by {worst.error:.2g}, where {precision} allows {worst.allowed:.2g}"
        return Judgement(problem=f"the output {worst.output} {worst.mismatch or allows}")
    if precision in ("fp32", "fp64") or (worst.used or 0) < _MORE_THAN_ROUNDING:
        return Judgement()
    return Judgement(
        doubt=f"{DOUBTFUL}this one node uses {worst.used:.0%} of the error that {precision} "
        "allows a whole model"
    )


def furthest(right: Sequence[Tensors], given: Sequence[Tensors]) -> int:
    """The item that is judged worst by itself."""

    def badness(item: int) -> float:
        used = worst_deviation([right[item]], [given[item]], [[item]], "fp32").used
        return math.inf if used is None else used

    return max(range(len(right)), key=badness)


def shapes(calls: Sequence[Tensors]) -> list[dict[str, tuple[int, ...]]]:
    return [{name: one.shape for name, one in call.items()} for call in calls]
