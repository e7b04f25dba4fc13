"""Rewrite a traced graph so that only the batch is left to work out when it runs.

Masks, positions and the arithmetic on shapes become constants, and steps that change nothing go.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from .foresee import BATCHES, foresee

Shapes = tuple[tuple[int, ...], ...]  # One for each of `BATCHES`.

_RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
_REPEATS = {"Expand", "Tile"}
_ONLY_MOVES = {"Cast", "Concat", "Identity", "Resize", "Slice", *_RESHAPES, *_REPEATS}
_NEUTRAL = {"Add": 0, "Mul": 1, "Div": 1}


def simplify(
    inputs: Sequence[onnx.ValueInfoProto], nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]
) -> tuple[list[onnx.NodeProto], dict[str, NDArray[Any]]]:
    """The nodes that the outputs need, and the constants that they read."""
    rewriter = _Rewriter(inputs, nodes)
    for node in nodes:
        rewriter.rewrite(node)
    final = {rewriter.stand_in.get(name, name): name for name in outputs}
    needed, kept = set(final), []
    for node in reversed(rewriter.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    for node in kept:
        node.input[:] = [final.get(name, name) for name in node.input]
        node.output[:] = [final.get(name, name) for name in node.output]
    return kept[::-1], rewriter.constants


class _Rewriter:
    def __init__(
        self, inputs: Sequence[onnx.ValueInfoProto], nodes: Sequence[onnx.NodeProto]
    ) -> None:
        self._worlds = [foresee(inputs, nodes, batch) for batch in BATCHES]
        self._first_input = inputs[0].name
        self._producers: dict[str, onnx.NodeProto] = {}
        self._by_work: dict[bytes, onnx.NodeProto] = {}
        self._unrepeated: dict[str, str] = {}
        self.stand_in: dict[str, str] = {}
        self.constants: dict[str, NDArray[Any]] = {}
        self.nodes: list[onnx.NodeProto] = []

    def rewrite(self, traced: onnx.NodeProto) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(traced)
        node.ClearField("doc_string")
        node.input[:] = [self.stand_in.get(name, name) for name in node.input]
        if len(node.output) == 1 and self._fold(node):
            return
        if node.op_type in _NEUTRAL:
            self._broadcast_instead_of_repeating(node)
        elif node.op_type in _RESHAPES and not _is_plain_flatten(node):
            node = self._as_reshape(node)
        elif node.op_type in _REPEATS:
            node = self._as_expand(node, node.input[0])
        elif node.op_type == "Transpose":
            self._join_transposes(node)
        elif node.op_type == "Resize" and node.input[-1] not in self.constants:
            self._resize_by_scales(node)
        elif node.op_type == "Neg":
            node = _like(node, "Mul", node.input[0], self._constant(np.float32(-1)))
        if unchanged := self._passed_through(node):
            self.stand_in[node.output[0]] = unchanged
        else:
            self._add(node)

    def _fold(self, node: onnx.NodeProto) -> bool:
        """Whether the output needs no input: it is a constant, or one row repeated."""
        [name] = node.output
        small, large = (world[name].value for world in self._worlds)
        if small is None or large is None:
            return False
        if np.array_equal(small, large):
            self.stand_in[name] = self._constant(small)
            return True
        shapes = self._shapes(name)
        if (
            tuple(shape[0] for shape in shapes if shape) != BATCHES
            or shapes[0][1:] != shapes[1][1:]
        ):
            return False
        if not ((small == small[0]).all() and (large == small[0]).all()):
            return False
        self._add(self._as_expand(node, self._constant(small[:1])))
        return True

    def _add(self, node: onnx.NodeProto) -> None:
        work = onnx.NodeProto(op_type=node.op_type, input=node.input, attribute=node.attribute)
        earlier = self._by_work.setdefault(work.SerializeToString(), node)
        if earlier is node:
            self.nodes.append(node)
            self._producers.update(dict.fromkeys(node.output, node))
        else:
            self.stand_in.update(zip(node.output, earlier.output, strict=True))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = numpy_helper.from_array(array).SerializeToString().hex()
        self.constants[name] = array
        return name

    def _shapes(self, name: str) -> Shapes:
        if name in self.constants:
            return (self.constants[name].shape,) * len(BATCHES)
        return tuple(world[name].shape for world in self._worlds)

    def _passed_through(self, node: onnx.NodeProto) -> str | None:
        """The input that the node hands on as it is, if that is all that it does."""
        source, result, known = node.input[0], node.output[0], self._worlds[0]
        if source in self.constants or self._shapes(source) != self._shapes(result):
            return None
        if node.op_type in _NEUTRAL:
            operand = self.constants.get(self._unrepeated.get(node.input[1], node.input[1]))
            idle = operand is not None and bool((operand == _NEUTRAL[node.op_type]).all())
        elif node.op_type == "Transpose":
            idle = _permutation(node) == sorted(_permutation(node))
        else:
            same_type = known[source].element_type == known[result].element_type
            idle = same_type and node.op_type in _ONLY_MOVES
        return source if idle else None

    def _broadcast_instead_of_repeating(self, node: onnx.NodeProto) -> None:
        for index in (1, 0):
            operand = self._unrepeated.get(node.input[index], node.input[index])
            pairs = zip(self._shapes(operand), self._shapes(node.input[1 - index]), strict=True)
            if tuple(np.broadcast_shapes(*pair) for pair in pairs) == self._shapes(node.output[0]):
                node.input[index] = operand

    def _as_reshape(self, node: onnx.NodeProto) -> onnx.NodeProto:
        source = node.input[0]
        if (earlier := self._producers.get(source)) and earlier.op_type == "Reshape":
            source = earlier.input[0]
        small, large = self._shapes(node.output[0])
        target = [size if size == other else -1 for size, other in zip(small, large, strict=True)]
        # 0 copies the size, which lets shape inference keep the batch's name.
        if target[0] == -1 and [shape[0] for shape in self._shapes(source)] == [small[0], large[0]]:
            target[0] = 0
        return _like(node, "Reshape", source, self._constant(np.array(target, np.int64)))

    def _as_expand(self, node: onnx.NodeProto, source: str) -> onnx.NodeProto:
        [name] = node.output
        self._unrepeated[name] = source
        small, large = self._shapes(name)
        sizes = np.array(small, np.int64)
        if small == large:
            return _like(node, "Expand", source, self._constant(sizes))
        if len(set(self._shapes(source))) > 1:  # The source has the batch already.
            sizes[0] = 1
            return _like(node, "Expand", source, self._constant(sizes))
        target = f"{name}.shape"
        self._add(helper.make_node("Shape", [self._first_input], ["batch_size"], "/Shape", end=1))
        parts = ["batch_size", self._constant(sizes[1:])]
        self._add(helper.make_node("Concat", parts, [target], f"{node.name}.shape", axis=0))
        return _like(node, "Expand", source, self.stand_in.get(target, target))

    def _join_transposes(self, node: onnx.NodeProto) -> None:
        if (earlier := self._producers.get(node.input[0])) and earlier.op_type == "Transpose":
            node.input[0] = earlier.input[0]
            node.attribute[0].ints[:] = [_permutation(earlier)[axis] for axis in _permutation(node)]

    def _resize_by_scales(self, node: onnx.NodeProto) -> None:
        """Sizes would name the batch. Scales are rounded up, since their product is cut down."""
        ratios = np.divide(self._shapes(node.output[0])[0], self._shapes(node.input[0])[0])
        scales = ratios.astype(np.float32)
        scales = np.where(scales < ratios, np.nextafter(scales, np.float32(np.inf)), scales)
        node.input[:] = [node.input[0], "", self._constant(scales)]


def _like(node: onnx.NodeProto, operator: str, *inputs: str) -> onnx.NodeProto:
    return helper.make_node(operator, inputs, node.output, node.name)


def _permutation(node: onnx.NodeProto) -> list[int]:
    return list(node.attribute[0].ints)


def _is_plain_flatten(node: onnx.NodeProto) -> bool:
    """The one before a classifier, which every converter knows."""
    return node.op_type == "Flatten" and node.attribute[0].i == 1
