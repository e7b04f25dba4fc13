"""Valid, dissimilar values for a user's model's inputs."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.errors import InputError
from accelbench.graph.schema import onnx
from accelbench.graph.walk import graphs, nodes
from accelbench.measure.feeds import ITEM_COUNT, Tensors
from accelbench.report import ModelInput
from accelbench.zoo.probes import images

_FLOAT_RANGES = ((0, 1), (-1, 1), (0, 0.25), (-2, 2), (0.5, 1.5))
_FLOATS = {"float16", "float32", "float64"}
_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_KEEPS_VALUES = {
    "Cast",
    "Expand",
    "Flatten",
    "Identity",
    "Reshape",
    "Slice",
    "Squeeze",
    "Unsqueeze",
}
_WORDS = np.array(["the", "quick", "board", "runs", "a", "model", "well"])


def refuse_unfeedable(model: str, dtypes: dict[str, str]) -> None:
    for name, dtype in dtypes.items():
        if dtype not in {*_FLOATS, *_INTEGERS, "bool", "string"}:
            raise InputError(
                f"The input {name} of {model} is of type {dtype}, which cannot be generated. "
                "Export the model with plain tensor inputs."
            )


def generate(
    inputs: Sequence[ModelInput], table_rows: dict[str, int]
) -> tuple[list[ModelInput], list[Tensors]]:
    """The inputs with what was assumed for each, and the items to feed."""
    described = []
    items: list[Tensors] = [{} for _ in range(ITEM_COUNT)]
    for entry in inputs:
        words, arrays = _values(entry, table_rows.get(entry.name))
        described.append(replace(entry, values=words))
        for item, array in zip(items, arrays, strict=True):
            item[entry.name] = np.asarray(
                array, dtype=str if entry.dtype == "string" else entry.dtype
            )
    return described, items


def table_rows(model: onnx.ModelProto) -> dict[str, int]:
    """For each input that indexes stored tables, the rows of the smallest."""
    tables = {
        tensor.name: list(tensor.dims)
        for graph in graphs(model.graph)
        for tensor in graph.initializer
    }
    origin = {value.name: value.name for value in model.graph.input}
    rows = defaultdict(list)
    for node in nodes(model.graph):
        first, second = (*node.input, "", "")[:2]
        if node.op_type in _KEEPS_VALUES and first in origin and node.output:
            origin[node.output[0]] = origin[first]
        elif node.op_type == "Gather" and second in origin and (dims := tables.get(first)):
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            rows[origin[second]].append(dims[axis % len(dims)])
    return {name: min(sizes) for name, sizes in rows.items()}


def _values(entry: ModelInput, rows: int | None) -> tuple[str, Sequence[NDArray[Any]]]:
    shape = entry.shape
    if "mask" in entry.name.lower() and entry.dtype != "string":
        return "all ones, as a mask", [np.ones(shape)] * ITEM_COUNT
    if entry.dtype in _FLOATS and len(shape) == 4 and shape[0] == 1 and shape[1] in (1, 3):
        return "synthetic images", images(entry.name, shape)
    # The raw stream, because NumPy keeps only that the same from release to release.
    raw = np.random.PCG64(zlib.crc32(entry.name.encode())).random_raw(ITEM_COUNT * math.prod(shape))
    units = (raw >> np.uint64(11)).reshape(ITEM_COUNT, *shape) / 2.0**53
    if entry.dtype in _FLOATS:
        pairs = zip(units, _FLOAT_RANGES, strict=True)
        return "uniform, within -2 to 2", [low + unit * (high - low) for unit, (low, high) in pairs]
    if entry.dtype == "string":
        return "common words", list(_WORDS[(units * len(_WORDS)).astype(int)])
    if rows:
        return f"indices into a table of {rows} rows", list(np.floor(units * rows))
    if entry.batch_axis is None and math.prod(shape) == 1:
        return "one, as a flag or a count", [np.ones(shape)] * ITEM_COUNT
    if entry.dtype in ("uint8", "int8"):
        low = np.iinfo(entry.dtype).min
        return "the type's whole range", list(np.floor(units * 256) + low)
    return "zeros and ones", list(np.floor(units * 2))
