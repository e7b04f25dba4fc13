"""Read a model's catalogue entry off its assembled file."""

from __future__ import annotations

import hashlib
import math
from collections import Counter

import onnx

from accelbench.zoo.catalogue import Facts

from .specs import Spec

# Each element of their output takes one row of their weight.
_WEIGHTED = {"Conv", "Gemm"}
_WITHOUT_MACS = {"Add", "Clip", "Flatten", "GlobalAveragePool", "MaxPool", "Relu"}


def describe(spec: Spec, file: bytes) -> Facts:
    model = onnx.load_from_string(file)
    onnx.checker.check_model(model, full_check=True)
    operators = Counter(node.op_type for node in model.graph.node)
    if unknown := operators.keys() - _WEIGHTED - _WITHOUT_MACS:
        raise ValueError(f"{spec.name} has {sorted(unknown)}: clean them out or count their MACs")
    return Facts(
        name=spec.name,
        tier=spec.tier,
        domain=spec.domain,
        task=spec.task,
        sha256=hashlib.sha256(file).hexdigest(),
        size_bytes=len(file),
        parameters=sum(math.prod(tensor.dims) for tensor in model.graph.initializer),
        macs=_macs(model),
        opset=model.opset_import[0].version,
        operators=dict(sorted(operators.items())),
        inputs=spec.inputs,
        outputs=spec.outputs,
    )


def _macs(model: onnx.ModelProto) -> int:
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    elements = {
        value.name: math.prod(
            1 if size.dim_param == "batch" else size.dim_value
            for size in value.type.tensor_type.shape.dim
        )
        for value in (*graph.value_info, *graph.output)
    }
    row_length = {tensor.name: math.prod(tensor.dims[1:]) for tensor in graph.initializer}
    return sum(
        elements[node.output[0]] * row_length[node.input[1]]
        for node in graph.node
        if node.op_type in _WEIGHTED
    )
