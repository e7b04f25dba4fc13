"""Counts over a graph: operators, parameters, and the precision that it computes in."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import NamedTuple

from accelbench.graph import tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.walk import integer, nodes, operand

_QUANTISED = re.compile(r"QLinear|Integer|[Qq]uantize|NBits|Bnb4|^Q(Gemm|Attention)")
_HALVES: dict[int, str] = {onnx.TensorProto.FLOAT16: "fp16", onnx.TensorProto.BFLOAT16: "bf16"}
_BOOKKEEPING = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL, onnx.TensorProto.STRING)


class Weights(NamedTuple):
    parameters: int
    size_bytes: int


def operators(model: onnx.ModelProto) -> dict[str, int]:
    return dict(sorted(Counter(map(walk.operator, nodes(model.graph))).items()))


def weights(model: onnx.ModelProto) -> Weights:
    """Stored numbers, apart from shapes and indices. A function's count once, however called."""
    every = list(walk.every_node(model))
    # Several weights to a byte, in a tensor whose shape does not show it.
    packed = {
        operand(node, 1): integer(node, "K") * integer(node, "N")
        for node in every
        if node.op_type in ("MatMulNBits", "MatMulBnb4")
    }
    kept = [tensor for tensor in walk.every_tensor(model) if tensor.data_type not in _BOOKKEEPING]
    # Classical models keep their coefficients and thresholds in attributes.
    listed = sum(
        len(one.floats) + (one.name == "value_float")
        for node in every
        if node.op_type == "Constant" or node.domain == "ai.onnx.ml"
        for one in node.attribute
    )
    return Weights(
        listed + sum(packed.get(tensor.name) or math.prod(tensor.dims) for tensor in kept),
        4 * listed + sum(map(tensors.size_bytes, kept)),
    )


def opset(model: onnx.ModelProto) -> int | None:
    return next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)


def precision(model: onnx.ModelProto) -> str:
    """The lowest that the graph uses anywhere."""
    if any(_QUANTISED.search(node.op_type) for node in nodes(model.graph)):
        return "int8"
    types = {t.data_type for g in walk.graphs(model.graph) for t in tensors.stored(g).values()}
    types |= {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {integer(node, "to") for node in nodes(model.graph) if node.op_type == "Cast"}
    return next((name for code, name in _HALVES.items() if code in types), "fp32")
