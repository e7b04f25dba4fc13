"""A model's inputs and outputs, as its file declares them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from accelbench.declaration import Declared, Dimension
from accelbench.graph import tensors, walk
from accelbench.graph.schema import onnx

_FIRST_IR_WITH_DEFAULTS = 4
# Written for every free size alike, so two sizes with such a name need not be equal.
_PLACEHOLDER = re.compile(r"|-\d+|0|\?|\*|none|null|any|unk|unknown|dyn|dynamic", re.IGNORECASE)


def inputs(model: onnx.ModelProto, overridden: Collection[str] = ()) -> list[Declared]:
    """Those to feed. One with a stored default, or a weight listed as an input, is left alone."""
    stored = walk.stored_names(model.graph)
    if model.ir_version >= _FIRST_IR_WITH_DEFAULTS:
        stored -= set(overridden)
    return [_declared(value) for value in model.graph.input if value.name not in stored]


def outputs(model: onnx.ModelProto) -> list[Declared]:
    return [_declared(value) for value in model.graph.output]


def named_sizes(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """What each name of a free size stands for when the inputs have these shapes."""
    return {
        own: size
        for entry in inputs(model, shapes)
        for own, size in zip(entry.shape or (), shapes.get(entry.name, ()), strict=False)
        if isinstance(own, str) and own != "?"
    }


def sizes(value: onnx.ValueInfoProto, named: Mapping[str, int]) -> list[int | None] | None:
    """A tensor's declared shape in numbers, as far as they are known."""
    if (shape := _declared(value).shape) is None:
        return None
    return [size if isinstance(size, int) else named.get(size) for size in shape]


def _declared(value: onnx.ValueInfoProto) -> Declared:
    kind = value.type
    if kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if not kind.HasField("tensor_type"):
        dtype = (kind.WhichOneof("value") or "unknown").removesuffix("_type")
        return Declared(name=value.name, dtype=dtype, shape=None)
    tensor = kind.tensor_type
    shape = [_dimension(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return Declared(name=value.name, dtype=tensors.type_name(tensor.elem_type), shape=shape)


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> Dimension:
    """Exporters write a free size as a name, as nothing, or as -1."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    name = str(dim.dim_param).strip()
    if _PLACEHOLDER.fullmatch(name):
        return "?"
    return int(name) if re.fullmatch("[0-9]{1,9}", name) else name
