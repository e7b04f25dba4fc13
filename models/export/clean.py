"""Reduce a traced graph to what computes, so that a hash freezes nothing incidental."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from .specs import Spec

IR_VERSION = 8


def clean(spec: Spec, traced: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, list[int]]]:
    """The weightless model, and the shape of each weight that it reads, in order of use."""
    nodes, constants = _lift_constants(_fold_batch_norms(traced.graph.node))
    for node in nodes:
        node.ClearField("doc_string")
    declared = {value.name: value for value in traced.graph.input}
    inputs = [declared.pop(given.name) for given in spec.inputs]
    # The tracer leaves output sizes symbolic, or gets them wrong.
    outputs = [
        helper.make_tensor_value_info(
            value.name, value.type.tensor_type.elem_type, ["batch", *spec.outputs[value.name][1:]]
        )
        for value in traced.graph.output
    ]
    model = onnx.ModelProto(
        ir_version=IR_VERSION,
        producer_name="accelbench",
        opset_import=traced.opset_import,
        graph=helper.make_graph(nodes, spec.name, inputs, outputs, constants),
    )
    shapes = {
        name: [size.dim_value for size in declared[name].type.tensor_type.shape.dim]
        for node in nodes
        for name in node.input
        if name in declared
    }
    return model, shapes


def _fold_batch_norms(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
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
        renamed[node.output[0]] = source
    return kept


def _lift_constants(
    nodes: Sequence[onnx.NodeProto],
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """Replace Constant nodes with one initializer for each distinct value."""
    by_value: dict[bytes, onnx.TensorProto] = {}
    renamed: dict[str, str] = {}
    kept = []
    for node in nodes:
        if node.op_type != "Constant":
            node.input[:] = [renamed.get(name, name) for name in node.input]
            kept.append(node)
            continue
        tensor = numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t))
        value = tensor.SerializeToString()
        tensor.name = f"constant.{len(by_value)}"
        renamed[node.output[0]] = by_value.setdefault(value, tensor).name
    return kept, list(by_value.values())
