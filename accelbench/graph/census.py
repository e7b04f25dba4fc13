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
_FLOATS = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}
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
    every = list(nodes(model.graph))
    codes = {t.data_type for g in walk.graphs(model.graph) for t in tensors.stored(g).values()}
    codes |= {value.type.tensor_type.elem_type for value in model.graph.input}
    codes |= {integer(node, "to") for node in every if node.op_type == "Cast"}
    types = set(map(tensors.type_name, codes))
    if any(_QUANTISED.search(node.op_type) for node in every):
        if types & {"int4", "uint4"} or any(map(_has_four_bit_weights, every)):
            return "int4"
        return "fp8" if any(name.startswith("float8e") for name in types) else "int8"
    return next((name for dtype, name in _FLOATS.items() if dtype in types), "fp32")


def _has_four_bit_weights(node: onnx.NodeProto) -> bool:
    if node.op_type == "MatMulNBits":
        return integer(node, "bits") <= 4  # Left out, it means 4.
    return node.op_type == "MatMulBnb4"
