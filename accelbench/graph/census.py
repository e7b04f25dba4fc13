"""Counts over a graph: operators, parameters, and the precision that it computes in."""

from __future__ import annotations

import math
import re
from collections import Counter

from accelbench.graph.file import nodes, stored_tensors
from accelbench.graph.schema import onnx

_QUANTISED = re.compile(r"QLinear|Integer|[Qq]uantize|NBits|^Q(Gemm|Attention)")
_HALVES: dict[int, str] = {onnx.TensorProto.FLOAT16: "fp16", onnx.TensorProto.BFLOAT16: "bf16"}
_BOOKKEEPING = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL, onnx.TensorProto.STRING)


def operators(model: onnx.ModelProto) -> dict[str, int]:
    counts = Counter(
        f"{node.domain}.{node.op_type}" if node.domain not in ("", "ai.onnx") else node.op_type
        for node in nodes(model.graph)
    )
    return dict(sorted(counts.items()))


def parameters(model: onnx.ModelProto) -> int:
    """Stored numbers, apart from shapes and indices."""
    tensors = stored_tensors(model.graph)
    return sum(math.prod(tensor.dims) for tensor in tensors if tensor.data_type not in _BOOKKEEPING)


def opset(model: onnx.ModelProto) -> int | None:
    return next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)


def precision(model: onnx.ModelProto) -> str:
    """The lowest that the graph uses anywhere."""
    if any(_QUANTISED.search(node.op_type) for node in nodes(model.graph)):
        return "int8"
    types = {tensor.data_type for tensor in stored_tensors(model.graph)}
    types |= {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {a.i for node in nodes(model.graph) for a in node.attribute if a.name == "to"}
    return next((name for code, name in _HALVES.items() if code in types), "fp32")
