"""Where the graph itself puts the batch: convolutions and recurrent layers know their axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from accelbench.declaration import Declared
from accelbench.graph import tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.walk import attribute, operand

_WEIGHT_AT = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "FusedConv": 1, "QLinearConv": 3}
_KEEPS_AXES = {
    *("Identity", "Cast", "Add", "Sub", "Mul", "Div", "Clip", "Relu", "Tanh", "Pad", "Resize"),
    *("Dropout", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "MatMul"),
}

Place = tuple[int | None, int]  # The batch axis, if there is one, and the rank.


def batch_axes(model: onnx.ModelProto, inputs: Sequence[Declared]) -> dict[str, int | None]:
    """For each input that reaches such a layer. None if the graph adds the batch axis itself."""
    stored = {n: t for g in walk.graphs(model.graph) for n, t in tensors.stored(g).items()}
    places: dict[str, Place] = {}
    # Backwards, so that the layer nearest to the input has the last word.
    for node in reversed(list(walk.nodes(model.graph))):
        kind = node.op_type
        if kind in walk.RECURRENT:
            for position in (0, 5, 6):
                places[operand(node, position)] = (0 if attribute(node, "layout") else 1, 3)
        elif kind in _WEIGHT_AT:
            weight = stored.get(operand(node, _WEIGHT_AT[kind]))
            rank = len(weight.dims) if weight and weight.dims else _kernel_rank(node) + 2
            places[operand(node, 0)] = (0, rank)
        elif node.output and node.output[0] in places:
            with suppress(TypeError):  # An attribute of the wrong type, which the runtime names.
                places.update(_before(node, *places[node.output[0]], stored))
    return {
        entry.name: places[entry.name][0]
        for entry in inputs
        if entry.name in places
        and (entry.shape is None or len(entry.shape) == places[entry.name][1])
    }


def _kernel_rank(node: onnx.NodeProto) -> int:
    return next((len(one.ints) for one in node.attribute if one.name == "kernel_shape"), 2)


def _before(
    node: onnx.NodeProto, axis: int | None, rank: int, stored: Mapping[str, onnx.TensorProto]
) -> dict[str, Place]:
    first, second = operand(node, 0), operand(node, 1)
    if node.op_type in _KEEPS_AXES:
        # With two computed operands, either may be the one that is broadcast.
        if first in stored and node.op_type != "MatMul":
            return {second: (axis, rank)}
        is_binary = node.op_type in ("Add", "Sub", "Mul", "Div", "MatMul")
        return {} if is_binary and second not in stored else {first: (axis, rank)}
    if node.op_type == "Transpose":
        order = list(attribute(node, "perm", range(rank - 1, -1, -1)))
        if sorted(order) == list(range(rank)):
            return {first: (None if axis is None else order[axis], rank)}
    if node.op_type == "Gather" and first in stored and len(stored[first].dims) == 2:
        return {} if attribute(node, "axis") or axis == rank - 1 else {second: (axis, rank - 1)}
    if node.op_type == "Unsqueeze" and rank > 0:
        listed = tensors.values(stored[second]) if second in stored else attribute(node, "axes")
        if listed is not None:
            added = {int(one) % rank for one in getattr(listed, "flat", listed)}
            if axis is not None:
                axis = None if axis in added else axis - sum(one < axis for one in added)
            return {first: (axis, rank - len(added))}
    return {}
