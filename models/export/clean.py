"""Reduce a traced graph to what computes, so that a hash freezes nothing incidental."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from .simplify import simplify
from .spec import Spec

IR_VERSION = 8
Constants = dict[str, NDArray[Any]]


class Origin(NamedTuple):
    """How a weight of the graph comes from the module's parameter of the same name."""

    shape: list[int]
    transposed: bool = False
    offset: float = 0.0
    batch_norm: str | None = None  # The layer that is folded into it.


def clean(spec: Spec, traced: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, Origin]]:
    """The weightless model, and each weight that it reads, in order of use."""
    inputs, stored = traced.graph.input[: len(spec.inputs)], traced.graph.input[len(spec.inputs) :]
    origins = {
        value.name: Origin([size.dim_value for size in value.type.tensor_type.shape.dim])
        for value in stored
    }
    nodes = _fold_batch_norms(traced.graph.node, origins)
    nodes, constants = simplify(traced.graph.input, nodes, list(spec.outputs))
    nodes = _fold_into_weights(nodes, constants, origins)
    nodes = _multiply_by_shared_tables(spec, nodes, constants, origins)
    initializers = _name_everything(spec, nodes, constants)
    # The tracer leaves output sizes symbolic, or gets them wrong.
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape[1:]])
        for name, shape in spec.outputs.items()
    ]
    model = onnx.ModelProto(
        ir_version=IR_VERSION,
        producer_name="accelbench",
        opset_import=traced.opset_import,
        graph=helper.make_graph(nodes, spec.name, inputs, outputs, initializers),
    )
    return model, {name: origins[name] for node in nodes for name in node.input if name in origins}


def _fold_batch_norms(
    nodes: Sequence[onnx.NodeProto], origins: dict[str, Origin]
) -> list[onnx.NodeProto]:
    """Turn each BatchNormalization into the bias of the convolution before it.

    There are no values to multiply yet: it is the folded weights that get seeded.
    """
    producers = {name: node for node in nodes for name in node.output}
    readers = Counter(name for node in nodes for name in node.input)
    renamed: dict[str, str] = {}
    kept = []
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.op_type != "BatchNormalization":
            kept.append(node)
            continue
        source, _scale, bias, _mean, _variance = node.input
        conv = producers[source]
        if conv.op_type != "Conv" or len(conv.input) != 2 or readers[source] != 1:
            raise ValueError(f"{node.name} is not the only reader of a Conv without a bias")
        conv.input.append(bias)
        for name in conv.input[1:]:
            origins[name] = origins[name]._replace(batch_norm=bias.removesuffix(".bias"))
        renamed[node.output[0]] = source
    return kept


def _fold_into_weights(
    nodes: Sequence[onnx.NodeProto], constants: Constants, origins: dict[str, Origin]
) -> list[onnx.NodeProto]:
    """Store a weight as it is used, where its one reader only rearranges it or adds to it."""
    readers = Counter(name for node in nodes for name in node.input)
    renamed: dict[str, str] = {}
    kept = []
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        variables = [name for name in node.input if name not in constants]
        origin = origins.get(variables[0]) if len(variables) == 1 else None
        if origin and readers[variables[0]] == 1 and (folded := _folded(node, constants, origin)):
            origins[variables[0]] = folded
            renamed[node.output[0]] = variables[0]
            readers[variables[0]] = readers[node.output[0]]
        else:
            kept.append(node)
    return kept


def _folded(node: onnx.NodeProto, constants: Constants, origin: Origin) -> Origin | None:
    operand = next((constants[name] for name in node.input if name in constants), None)
    if node.op_type == "Transpose" and len(origin.shape) == 2:
        return origin._replace(shape=origin.shape[::-1], transposed=True)
    if node.op_type == "Reshape" and operand is not None and not origin.transposed:
        return origin._replace(shape=operand.tolist())
    if node.op_type == "Add" and operand is not None and operand.size == 1:
        return origin._replace(offset=operand.item())
    return None


def _multiply_by_shared_tables(
    spec: Spec, nodes: Sequence[onnx.NodeProto], constants: Constants, origins: dict[str, Origin]
) -> list[onnx.NodeProto]:
    """Logits from the embedding table by Gemm, so that no runtime keeps a transposed copy."""
    *kept, transpose, last = nodes
    table = transpose.input[0]
    if (transpose.op_type, last.op_type) != ("Transpose", "MatMul") or table not in origins:
        return list(nodes)
    hidden, [logits] = last.input[0], last.output
    if len(spec.outputs[logits]) == 2:
        return [*kept, helper.make_node("Gemm", [hidden, table], [logits], last.name, transB=1)]
    constants["rows"] = np.array([-1, origins[table].shape[1]], np.int64)
    constants["items"] = np.array([-1, *spec.outputs[logits][1:]], np.int64)
    return [
        *kept,
        helper.make_node("Reshape", [hidden, "rows"], ["flat"], f"{last.name}.rows"),
        helper.make_node("Gemm", ["flat", table], ["product"], last.name, transB=1),
        helper.make_node("Reshape", ["product", "items"], [logits], f"{last.name}.items"),
    ]


def _name_everything(
    spec: Spec, nodes: Sequence[onnx.NodeProto], constants: Constants
) -> list[onnx.TensorProto]:
    """Name each result after its node, and return the constants, numbered in order of use."""
    used = dict.fromkeys(name for node in nodes for name in node.input if name in constants)
    names = {name: f"constant.{number}" for number, name in enumerate(used)}
    for node in nodes:
        for index, name in enumerate(node.output):
            names[name] = name if name in spec.outputs else f"{node.name}_output_{index}"
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names[name] for name in node.output]
    return [numpy_helper.from_array(constants[name], names[name]) for name in used]
