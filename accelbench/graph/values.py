"""Valid, dissimilar values for a user's model's inputs."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.declaration import Declared
from accelbench.errors import InputError, one_line
from accelbench.graph import assume, configured, tensors
from accelbench.graph.assume import Plan
from accelbench.graph.schema import onnx
from accelbench.graph.signature import SETS_THE_WORK
from accelbench.graph.trace import trace
from accelbench.job import ModelRequest
from accelbench.measure.feeds import ITEM_COUNT, Tensors
from accelbench.report import ModelInput
from accelbench.zoo.probes import images

_FLOAT_RANGES = ((0, 1), (-1, 1), (0, 0.25), (-2, 2), (0.5, 1.5))
_MOST_ELEMENTS = 2**40


def refuse_unfeedable(model: str, inputs: Sequence[Declared]) -> None:
    for entry in inputs:
        if tensors.carrier(entry.dtype) is None:
            raise InputError(
                f"The input {entry.name} of {model} is of type {entry.dtype}, which cannot be "
                "generated. Export the model with plain tensor inputs."
            )


def generate(
    label: str,
    model: onnx.ModelProto,
    declared: Sequence[Declared],
    inputs: Sequence[ModelInput],
    request: ModelRequest,
    real: Collection[str],
    salt: str = "",
) -> tuple[list[ModelInput], list[Tensors]]:
    """The inputs with what was assumed for each, and the items to feed, but for the `real` ones.

    Another `salt` draws other values of the same kind.
    """
    if any(math.prod(entry.shape) > _MOST_ELEMENTS for entry in inputs):
        raise MemoryError("an input of that shape is larger than any memory")
    findings = trace(model, inputs)
    given_sizes = {
        entry.name: [
            size
            for axis, size in enumerate(entry.shape)
            if axis != entry.batch_axis and (own.shape is None or isinstance(own.shape[axis], str))
        ]
        for entry, own in zip(inputs, declared, strict=True)
    }
    described = []
    items: list[Tensors] = [{} for _ in range(ITEM_COUNT)]
    for entry in inputs:
        if entry.name in real:
            described.append(entry)
            continue
        if (plan := configured.plan(entry, request)) is None:
            others = [one for one in inputs if one is not entry]
            try:
                plan = assume.plan(entry, findings[entry.name], others, given_sizes)
            except assume.UnknowableError as error:
                raise InputError(
                    f"The input {entry.name} of {label} is used as {error}, so the time depends on "
                    f"its values. {how_to_set(label, entry)}"
                ) from None
            if findings[entry.name].steers:
                plan = plan._replace(words=f"{plan.words}; {SETS_THE_WORK}")
        described.append(replace(entry, values=plan.words if all(entry.shape) else "empty"))
        for item, array in zip(items, _draw(entry, plan, entry.name + salt), strict=True):
            item[entry.name] = np.asarray(array, dtype=tensors.carrier(entry.dtype), order="C")
    return described, items


def how_to_set(label: str, entry: ModelInput) -> str:
    section = {"models": {label: {"inputs": {entry.name: {"values": None}}}}}
    example = json.dumps(section, ensure_ascii=False).replace("null}}}}}", "[...]}}}}}")
    return f"Give them with --inputs, or in a --config file: {one_line(example)}"


def _draw(entry: ModelInput, plan: Plan, seed: str) -> Sequence[NDArray[Any]]:
    shape, size = entry.shape, math.prod(entry.shape)
    if plan.draw == "images":
        return images(seed, shape)
    if plan.draw == "fixed":
        return [np.resize(np.array(plan.values), size).reshape(shape)] * ITEM_COUNT
    if plan.draw == "ascending":
        # Along the last axis that has any length: coordinates end with an axis of one.
        length = next((one for one in reversed(shape) if one > 1), 1)
        steps = np.arange(size) % length % min(plan.high - plan.low + 1, length)
        return [(plan.low + steps).reshape(shape)] * ITEM_COUNT
    # The raw stream, because NumPy keeps only that the same from release to release.
    stream = np.random.PCG64(zlib.crc32(seed.encode()))
    return [_random(entry, plan, stream.random_raw(size), item) for item in range(ITEM_COUNT)]


def _random(entry: ModelInput, plan: Plan, raw: NDArray[np.uint64], item: int) -> NDArray[Any]:
    units = (raw >> np.uint64(11)) / 2.0**53
    if plan.draw == "choice":
        drawn = np.array(list(plan.values))[(units * len(plan.values)).astype(int)]
    elif "float" in entry.dtype:
        low, high = _FLOAT_RANGES[item] if plan.draw == "spread" else (plan.low, plan.high)
        drawn = low + units * (high - low)
    else:  # In integers, as a float cannot hold every one of 64 bits.
        span = int(plan.high) - int(plan.low) + 1
        above = raw % np.uint64(span) if span < 2**64 else raw
        drawn = above + np.uint64(int(plan.low) % 2**64)
    return np.asarray(drawn, dtype=tensors.carrier(entry.dtype)).reshape(entry.shape)
