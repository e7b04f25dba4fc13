"""The shape of every tensor in a flattened graph, once its inputs' shapes are settled.

ONNX's own inference stops at the shape arithmetic that exporters leave (Where, Equal, Range,
casts through floats). So it is asked one node at a time, and small tensors whose operands are
known are computed on the way. No weight is read.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from accelbench.graph import declared, fused, tensors, walk
from accelbench.graph.walk import attribute, operand

Dims = tuple[int, ...]

_MOST_COMPUTED = 2**13  # Elements.
_FLOAT = onnx.TensorProto.FLOAT


class Shapes:
    """A tensor whose shape depends on data, or on an unknown operator, is not in `dims`."""

    def __init__(self, model: onnx.ModelProto, inputs: Mapping[str, Sequence[int]]) -> None:
        self.dims: dict[str, Dims] = {}
        self.values: dict[str, NDArray[Any]] = {}
        self.turns: dict[str, int] = {}  # Of each loop whose turns are alike, by its first output.
        self._types: dict[str, onnx.TypeProto] = {}
        self._opsets = {
            "" if one.domain == "ai.onnx" else one.domain: one.version for one in model.opset_import
        }
        self._named = declared.named_sizes(model, inputs)
        self._store(model.graph)
        for value in model.graph.input:
            if value.name in inputs:
                self.values.pop(value.name, None)
                self._set(value.name, value.type.tensor_type.elem_type, inputs[value.name])
        self._visit(model.graph)

    def branches(self, node: onnx.NodeProto) -> list[onnx.GraphProto]:
        """Those of an If that may run."""
        condition = self.values.get(operand(node, 0))
        if condition is None:
            return list(walk.subgraphs(node))
        taken = attribute(node, "then_branch" if condition.all() else "else_branch")
        return [taken] if taken else []

    def _store(self, graph: onnx.GraphProto) -> None:
        for name, tensor in tensors.stored(graph).items():
            self._set(name, tensor.data_type, tensor.dims)
            if (values := tensors.values(tensor)) is not None:
                self.values[name] = values

    def _visit(self, graph: onnx.GraphProto) -> None:
        stated = {value.name: value for value in (*graph.value_info, *graph.output)}
        for node in graph.node:
            if not node.output or node.op_type == "Constant":
                continue
            if node.op_type == "If":
                self._branch(node)
            elif node.op_type in ("Loop", "Scan"):
                self._loop(node)
            elif node.domain == "com.microsoft" or node.op_type in fused.KEEP_SHAPE:
                self._fused(node)
            else:
                self._infer(node)
                self._compute(node)
            for name in node.output:
                if name not in self.dims and name in stated:
                    sizes = declared.sizes(stated[name], self._named)
                    if sizes is not None and None not in sizes:
                        self._set(name, stated[name].type.tensor_type.elem_type, sizes)

    def _set(self, name: str, element: int, dims: Sequence[Any]) -> None:
        self.dims[name] = tuple(dims)
        self._types[name] = helper.make_tensor_type_proto(element or _FLOAT, dims)

    def _copy(self, source: str, target: str) -> None:
        if source in self._types:
            self._types[target] = self._types[source]
        if source in self.dims:
            self.dims[target] = self.dims[source]

    def element(self, name: str) -> int:
        return int(self._types[name].tensor_type.elem_type)

    def _infer(self, node: onnx.NodeProto) -> None:
        names = dict.fromkeys(name for name in node.input if name)
        if any(name not in self._types for name in names):
            return
        graph = helper.make_graph(
            [node],
            "one",
            [helper.make_value_info(name, self._types[name]) for name in names],
            [],
            [numpy_helper.from_array(self.values[n], n) for n in names if n in self.values],
        )
        graph.node[0].domain = "" if node.domain == "ai.onnx" else node.domain
        opsets = [helper.make_opsetid(*pair) for pair in self._opsets.items()]
        try:
            found = onnx.shape_inference.infer_shapes(
                helper.make_model(graph, opset_imports=opsets)
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return
        for value in found.graph.value_info:
            self._types[value.name] = value.type
            shape = value.type.tensor_type.shape
            if value.type.tensor_type.HasField("shape") and all(
                dim.HasField("dim_value") and dim.dim_value >= 0 for dim in shape.dim
            ):
                self.dims[value.name] = tuple(dim.dim_value for dim in shape.dim)

    def _compute(self, node: onnx.NodeProto) -> None:
        source, outputs = self.dims.get(operand(node, 0)), [name for name in node.output if name]
        if node.op_type == "Shape" and source is not None:
            part = source[attribute(node, "start", 0) : attribute(node, "end")]
            self.values[node.output[0]] = np.array(part, np.int64)
        elif node.op_type == "Size" and source is not None:
            self.values[node.output[0]] = np.array(math.prod(source), np.int64)
        elif (
            node.op_type not in walk.RANDOM
            and all(name in self.values for name in node.input if name)
            and all(
                math.prod(self.dims.get(name, [math.inf])) <= _MOST_COMPUTED for name in outputs
            )
        ):
            self.values.update(zip(outputs, self._evaluate(node), strict=False))

    def _evaluate(self, node: onnx.NodeProto) -> list[NDArray[Any]]:
        from onnx.reference import ReferenceEvaluator

        feed = {name: self.values[name] for name in node.input if name}
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (feed, node.output)
        )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                graph = helper.make_graph([node], "one", inputs, outputs)
                results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feed)
            return [np.asarray(result) for result in results]
        except Exception:  # Whatever NumPy raises on a node that it cannot do: it stays unknown.
            return []

    def _fused(self, node: onnx.NodeProto) -> None:
        if plain := fused.stand_in(node):
            self._infer(plain)
            return
        for name, dims in zip(node.output, fused.output_dims(node, self.dims), strict=False):
            if name and dims is not None:
                self._set(name, _FLOAT, dims)

    def _branch(self, node: onnx.NodeProto) -> None:
        branches = self.branches(node)
        for branch in branches:
            self._store(branch)
            self._visit(branch)
        for name, *results in zip(node.output, *(one.output for one in branches), strict=False):
            if len({self.dims.get(result.name) for result in results}) == 1:
                self._copy(results[0].name, name)
            if len(results) == 1 and results[0].name in self.values:
                self.values[name] = self.values[results[0].name]

    def _loop(self, node: onnx.NodeProto) -> None:
        if not (body := attribute(node, "body")):
            return
        inner, results = [one.name for one in body.input], [one.name for one in body.output]
        outer = list(node.input)
        if node.op_type == "Loop":
            self._set(inner[0], onnx.TensorProto.INT64, ())
            self._set(inner[1], onnx.TensorProto.BOOL, ())
            outer, inner, results = outer[2:], inner[2:], results[1:]
        carried = len(outer) - attribute(node, "num_scan_inputs", 0)
        for source, target in zip(outer[:carried], inner, strict=False):
            self._copy(source, target)
        turns = self._slice_scanned(node, outer[carried:], inner[carried:])
        self._store(body)
        self._visit(body)
        ends = zip(inner[:carried], results, strict=False)
        if any(self.dims.get(first) != self.dims.get(last) for first, last in ends):
            return  # Each turn has other shapes.
        for result, name in zip(results[:carried], node.output, strict=False):
            self._copy(result, name)
        if (turns := self._trip_count(node, body) if turns is None else turns) is None:
            return
        self.turns[node.output[0]] = turns
        stacked = zip(results[carried:], node.output[carried:], strict=False)
        axes = attribute(node, "scan_output_axes", [0] * len(results))
        for (result, name), axis in zip(stacked, axes, strict=False):
            if result in self.dims:
                dims = list(self.dims[result])
                dims.insert(axis % (len(dims) + 1), turns)
                self._set(name, self.element(result), dims)

    def _slice_scanned(
        self, node: onnx.NodeProto, outer: Sequence[str], inner: Sequence[str]
    ) -> int | None:
        """Give a Scan's body one slice of each scanned input, and return how many there are."""
        turns = None
        axes = attribute(node, "scan_input_axes", [0] * len(outer))
        for source, target, axis in zip(outer, inner, axes, strict=False):
            if dims := list(self.dims.get(source, ())):
                turns = dims.pop(axis % len(dims))
                self._set(target, self.element(source), dims)
        return turns

    def _trip_count(self, node: onnx.NodeProto, body: onnx.GraphProto) -> int | None:
        """Known only if the loop has a fixed count and cannot stop before it."""
        count = self.values.get(operand(node, 0))
        if node.op_type != "Loop" or count is None or count.size != 1:
            return None
        unchanged = {body.input[1].name}
        for inner in body.node:
            if inner.op_type in ("Identity", "Cast") and operand(inner, 0) in unchanged:
                unchanged.add(inner.output[0])
        conditions = {operand(node, 1), body.output[0].name} - unchanged - {""}
        if all(np.all(self.values.get(name, False)) for name in conditions):
            return max(0, int(count.item()))
        return None
