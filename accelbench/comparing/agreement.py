"""Whether the two sides gave the same answers to the same inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelbench.measure import scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors
from accelbench.messages import Checked, CompareOutputs


def judge(task: CompareOutputs) -> Checked:
    """By the rule of the check, with the baseline's outputs as the right ones."""
    first, second = (
        scratch.Scratch(side.scratch, side.model, task.batch)
        for side in (task.baseline, task.candidate)
    )
    if first.orders != second.orders or not all(map(_is_same, first.feeds(), second.feeds())):
        return Checked(
            deviation=None,
            why_not="the sides had different inputs; if they can take the same, give --inputs",
        )
    expected, actual = (
        [scratch.load(files.output_path(call)) for call in range(len(files.orders))]
        for files in (first, second)
    )
    actual = list(map(_named_as, expected, actual))
    return Checked(deviation=worst_deviation(expected, actual, first.orders, task.precision))


def _is_same(first: Tensors, second: Tensors) -> bool:
    second = _named_as(first, second)
    return first.keys() == second.keys() and all(
        _holds_the_same(tensor, second[name]) for name, tensor in first.items()
    )


def _holds_the_same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.dtype.kind == second.dtype.kind == "f":  # One side may take fp16.
        narrower = min(first.dtype, second.dtype, key=lambda dtype: dtype.itemsize)
        return np.array_equal(first.astype(narrower), second.astype(narrower), equal_nan=True)
    return np.array_equal(first, second)


def _named_as(model: Tensors, tensors: Tensors) -> Tensors:
    """An exporter may rename the ends of a graph, and keep their order."""
    if model.keys() == tensors.keys() or len(model) != len(tensors):
        return tensors
    return dict(zip(model, tensors.values(), strict=True))
