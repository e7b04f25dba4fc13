"""Follow each input through a flattened graph, to the operators that need something of it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accelbench.graph import uses, walk
from accelbench.graph.known import Known
from accelbench.graph.link import Link
from accelbench.graph.schema import onnx
from accelbench.graph.uses import Kind, Use
from accelbench.graph.walk import attribute, operand
from accelbench.report import ModelInput

Links = dict[str, Link]  # By the input that each leads from.

_SAME = {
    *("Cast", "CastLike", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"),
    *("Floor", "Ceil", "Round", "Abs", "Relu", "Clip", "OptionalGetElement"),
    *("StringNormalizer", "Tokenizer"),
}
_SOME = {  # Of the first operand's values.
    *("Transpose", "Slice", "Split", "Expand", "Tile", "Pad", "Compress", "ReverseSequence"),
    *("Gather", "GatherElements", "GatherND", "ArrayFeatureExtractor", "Trilu", "Unique"),
    *("ReduceMax", "ReduceMin", "ReduceMean", "SplitToSequence", "SequenceAt"),
}
_ANY = {"Concat", "Min", "Max", "And", "Or", "SequenceConstruct"}  # Of any operand's values.
_ONLY_SHAPE = {"Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"}
# What to add to the right side to get a left side that fails the test, and one that passes.
_TESTS = {"Greater": (0, 1), "GreaterOrEqual": (-1, 0), "Less": (0, -1), "LessOrEqual": (1, 0)}
_MASKING_SCALE = 1000  # A score that is lowered by this much is out of the softmax.


class Findings(NamedTuple):
    uses: list[Use]
    steers: bool  # Its values, by whatever way, decide how much work is done.


def trace(model: onnx.ModelProto, inputs: Sequence[ModelInput]) -> dict[str, Findings]:
    tracer = _Tracer(Known(model, inputs), inputs)
    tracer.visit(model.graph)
    return {
        entry.name: Findings(tracer.found[entry.name], bool(tracer.steering >> bit & 1))
        for bit, entry in enumerate(inputs)
    }


class _Tracer:
    def __init__(self, known: Known, inputs: Sequence[ModelInput]) -> None:
        self.found: dict[str, list[Use]] = {entry.name: [] for entry in inputs}
        self.steering = 0
        self._known = known
        self._floats = {entry.name for entry in inputs if "float" in entry.dtype}
        self._links = {
            entry.name: {entry.name: Link("test" if entry.dtype == "bool" else "value")}
            for entry in inputs
        }
        # For each tensor, a bit for each input that its values depend on.
        self._sources = {entry.name: 1 << bit for bit, entry in enumerate(inputs)}

    def visit(self, graph: onnx.GraphProto) -> None:
        for node in graph.node:
            sources = self._sources_of(node.input)
            if sources:
                self._note_uses(node)
                steering = uses.STEERING.get(node.op_type, ())
                self.steering |= self._sources_of(operand(node, at) for at in steering)
            for inner in walk.subgraphs(node):
                sources |= self._enter(node, inner)
            if sources and node.op_type not in _ONLY_SHAPE:
                links = self._carried(node)
                for name in filter(None, node.output):
                    self._sources[name] = sources
                    if links:
                        self._links[name] = links

    def _sources_of(self, names: Iterable[str]) -> int:
        return functools.reduce(operator.or_, (self._sources.get(name, 0) for name in names), 0)

    def _enter(self, node: onnx.NodeProto, inner: onnx.GraphProto) -> int:
        for name, value in zip(node.input, inner.input, strict=False):
            self._sources[value.name] = self._sources.get(name, 0)
        skipped = 2 * (node.op_type == "Loop")  # The count and the condition.
        for name, value in zip(node.input[skipped:], inner.input[skipped:], strict=False):
            self._links[value.name] = self._merged([name])
        self.visit(inner)
        results = [value.name for value in inner.output]
        if skipped:
            self.steering |= self._sources_of(results[:1])
        for name, result in zip(node.output, results[bool(skipped) :], strict=False):
            self._links[name] = self._merged([name, result])
        return self._sources_of(results)

    def _note(self, name: str, use: Use) -> None:
        for source, link in self._links.get(name, {}).items():
            if own := link.back(use):
                self.found[source].append(own)

    def _note_uses(self, node: onnx.NodeProto) -> None:
        for position, name in enumerate(node.input):
            if self._links.get(name) and (rule := uses.rule(node, position)):
                self._note(name, rule(node, self._known))
        if node.op_type == "Where" and self._links.get(node.input[0]):
            self._note(node.input[0], Use(Kind.MASK, "a mask", [self._keeping_side(node)]))
        elif node.op_type == "Cast" and attribute(node, "to") != onnx.TensorProto.STRING:
            self._note(node.input[0], Use(Kind.BOUND, "a number"))
        elif node.op_type in ("Add", "Mul"):
            for own, other in (node.input[:2], node.input[1::-1]):
                if self._sources.get(other, 0) & ~self._sources.get(own, 0):
                    self._note_mask(own, node.op_type == "Mul")

    def _note_mask(self, name: str, is_factor: bool) -> None:
        """A mask multiplies what it keeps by one, or adds nothing to its score."""
        for source, link in self._links.get(name, {}).items():
            sure = source not in self._floats if is_factor else abs(link.scale) >= _MASKING_SCALE
            use = Use(Kind.MASK if sure else Kind.MAYBE_MASK, "a mask", [int(is_factor)])
            if own := link.back(use):
                self.found[source].append(own)

    def _keeping_side(self, node: onnx.NodeProto) -> int:
        """The condition under which a Where passes the data on, and not a filler."""
        on_true, on_false = (name in self._sources for name in node.input[1:3])
        if on_true or on_false:
            return int(on_true)
        first, second = (self._constant(name) for name in node.input[1:3])
        return int(first is None or second is None or first.min() >= second.min())

    def _constant(self, name: str) -> NDArray[np.float64] | None:
        values = None if name in self._sources else self._known.values(name)
        if values is None or not values.size or values.dtype.kind not in "biuf":
            return None
        return None if np.isnan(values).any() else values.astype(np.float64)

    def _merged(self, names: Iterable[str]) -> Links:
        merged: Links = {}
        for name in names:
            for source, link in self._links.get(name, {}).items():
                merged[source] = merged.get(source, link).joined(link)
        return merged

    def _carried(self, node: onnx.NodeProto) -> Links:
        kind, first = node.op_type, self._links.get(operand(node, 0), {})
        if not any(self._links.get(name) for name in node.input):
            return {}
        if kind == "Cast" and attribute(node, "to") == onnx.TensorProto.BOOL:
            return _valid({source: _truth(link) for source, link in first.items()})
        if kind in _SAME:
            return first
        if kind in _SOME or kind in _ANY:
            return self._merged(node.input if kind in _ANY else node.input[:1])
        if kind == "Where":
            return self._merged(node.input[1:])
        if kind in ("Neg", "Not"):
            ones = int(kind == "Not")
            return {s: _negated(link).plus(ones, ones) for s, link in first.items()}
        if kind in ("ReduceSum", "CumSum"):
            return {s: link._replace(base="sum") for s, link in first.items() if _is_plain(link)}
        if kind in ("Add", "Sub", "Mul", "Div", "Mod", "Equal", *_TESTS):
            links = [self._binary(node, position) for position in (0, 1)]
            return links[1] | links[0]
        return {}

    def _binary(self, node: onnx.NodeProto, position: int) -> Links:
        kind, name, other = node.op_type, node.input[position], node.input[1 - position]
        if not (links := self._links.get(name)):
            return {}
        if kind == "Sub" and position:
            links = {source: _negated(link) for source, link in links.items()}
        if (constant := self._constant(other)) is None:
            if kind not in ("Add", "Sub"):
                return {s: one for s, one in links.items() if one.base == "sum" and kind == "Mul"}
            links = {s: one for s, one in links.items() if s not in self._floats}
            return {s: one.plus(0, math.inf) for s, one in links.items()}
        if kind in ("Add", "Sub"):
            constant = -constant if kind == "Sub" and not position else constant
            return {s: one.plus(constant.min(), constant.max()) for s, one in links.items()}
        if kind == "Mul" or (kind == "Div" and not position and constant.all()):
            factors = constant if kind == "Mul" else 1 / constant
            return _valid({source: link.times(factors) for source, link in links.items()})
        if kind == "Mod" and not position and 1 < constant.min() < math.inf:
            self._note(name, uses.indices(int(constant.min()), "numbers below a modulus"))
        if kind == "Equal" or kind in _TESTS:
            return self._compared(kind, position, name, constant)
        return {}

    def _compared(self, kind: str, position: int, name: str, other: NDArray[np.float64]) -> Links:
        links = {s: link for s, link in self._links[name].items() if s not in self._floats}
        if other.size > 1 and np.array_equal(other.ravel(), np.arange(other.size)):
            if kind == "Equal":  # One-hot, written out.
                self._note(name, uses.indices(other.size, f"labels of {other.size} classes"))
            else:
                self._note(name, Use(Kind.LENGTH, "a length that makes a mask", [other.size]))
            return {}
        value = float(other.flat[0])
        if kind == "Equal":
            false, true = float(value == 0), value
        else:
            false, true = (value + (-step if position else step) for step in _TESTS[kind])
        return _valid({source: link.tested(false, true) for source, link in links.items()})


def _is_plain(link: Link) -> bool:
    return (link.scale, link.least, link.most) == (1, 0, 0) or link.base == "test"


def _negated(link: Link) -> Link:
    return link._replace(scale=-link.scale, least=-link.most, most=-link.least)


def _truth(link: Link) -> Link | None:
    return link.tested(0, link.least or link.scale)


def _valid(links: dict[str, Any]) -> Links:
    return {source: link for source, link in links.items() if link is not None}
