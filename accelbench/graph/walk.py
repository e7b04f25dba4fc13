"""Ways through a graph: its subgraphs, nodes, attributes and stored tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from accelbench.graph.schema import onnx

RECURRENT = {"RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"}
RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
_VALUE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings"}


def operator(node: onnx.NodeProto) -> str:
    """Its type, after its domain unless that is the standard one."""
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    for one in node.attribute:
        if one.name == name and one.type in _VALUE_FIELDS:
            return getattr(one, _VALUE_FIELDS[one.type])
    return default


def integer(node: onnx.NodeProto, name: str) -> int:
    """An attribute that should be a whole number, or 0."""
    return next((int(one.i) for one in node.attribute if one.name == name), 0)


def operand(node: onnx.NodeProto, position: int) -> str:
    """The name of an input, or "" where it is left out."""
    return str(node.input[position]) if position < len(node.input) else ""


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for one in node.attribute:
        yield from (one.g,) if one.HasField("g") else one.graphs


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and every branch or loop body within it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs(inner)


def nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """In order, each followed by those of its subgraphs."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from nodes(inner)


def every_node(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Those of local functions too, once each."""
    yield from nodes(model.graph)
    for function in model.functions:
        yield from nodes(function)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and whatever its subgraphs read."""
    yield from node.input
    for inner in subgraphs(node):
        yield from (name for one in nodes(inner) for name in one.input)


def stored_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def every_tensor(message: Any) -> Iterator[onnx.TensorProto]:
    """Wherever the schema allows one: sparse ones, lists of them and functions' bodies too."""
    for field, value in message.ListFields():
        kind = field.message_type and field.message_type.name
        if kind and kind != "ValueInfoProto":
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from [inner] if kind == "TensorProto" else every_tensor(inner)
