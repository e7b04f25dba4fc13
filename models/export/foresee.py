"""What is known of a graph's tensors before any input or weight has a value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from .trace import OPSET

# What differs between these two depends on the batch. At 1, broadcasting would hide it.
BATCHES = (2, 3)
# Their last bit in float32 depends on the CPU, so they are computed in float64 and rounded.
_INEXACT = {"Cos", "Pow", "Sin"}
_MOST_SHAPE_VALUES = 64


class Known(NamedTuple):
    """One tensor at one batch size."""

    element_type: int
    shape: tuple[int, ...]
    value: NDArray[Any] | None = None


def foresee(
    inputs: Sequence[onnx.ValueInfoProto], nodes: Sequence[onnx.NodeProto], batch: int
) -> dict[str, Known]:
    known = {given.name: _declared(given.type, batch) for given in inputs}
    for node in nodes:
        given = {name: known[name] for name in node.input if name}
        values = {name: one.value for name, one in given.items() if one.value is not None}
        if node.op_type == "Shape":
            values = {name: np.broadcast_to(0, one.shape) for name, one in given.items()}
        results = _evaluate(node, values) if len(values) == len(given) else _infer(node, given)
        known.update(zip(node.output, results, strict=True))
    return known


def _declared(kind: onnx.TypeProto, batch: int | None = None) -> Known:
    tensor = kind.tensor_type
    sizes = [size.dim_value or batch or 0 for size in tensor.shape.dim]
    if not tensor.HasField("shape") or 0 in sizes:
        raise ValueError("a tensor's shape depends on the values of the inputs")
    return Known(tensor.elem_type, tuple(sizes))


def _evaluate(node: onnx.NodeProto, values: dict[str, NDArray[Any]]) -> list[Known]:
    run: Any = ReferenceEvaluator(node, opsets={"": OPSET}).run
    results = run(None, values)
    if node.op_type in _INEXACT:
        wide = run(None, {name: value.astype(np.float64) for name, value in values.items()})
        results = [np.asarray(wide[0], results[0].dtype)]
    arrays = map(np.asarray, results)
    return [Known(helper.np_dtype_to_tensor_dtype(one.dtype), one.shape, one) for one in arrays]


def _infer(node: onnx.NodeProto, given: dict[str, Known]) -> list[Known]:
    types = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, OPSET),
        node,
        {
            name: helper.make_tensor_type_proto(one.element_type, one.shape)
            for name, one in given.items()
        },
        {
            name: numpy_helper.from_array(one.value, name)
            for name, one in given.items()
            if one.value is not None and one.value.size <= _MOST_SHAPE_VALUES
        },
    )
    return [_declared(types[name]) for name in node.output]
