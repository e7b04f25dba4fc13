"""The part of a graph that lies between some tensors and others. Nothing here runs a model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from graphlib import CycleError
from typing import NamedTuple

from accelbench.errors import InputError
from accelbench.graph import declared, flatten, walk
from accelbench.graph.opsets import drop_unused
from accelbench.graph.schema import onnx

_MEASURES = ("Shape", "Size")
_SIZED_BY_DATA = {
    *("NonZero", "NonMaxSuppression", "Compress", "Unique", "StringSplit", "StringNormalizer"),
}
# The operands whose values decide the size of the result.
_SIZES = {
    **dict.fromkeys(("If", "ConstantOfShape"), slice(1)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Pad", "Split", "OneHot"), slice(1, 2)),
    **dict.fromkeys(("Slice", "Resize", "Upsample"), slice(1, None)),
    **dict.fromkeys(("Range", "Loop"), slice(None)),  # A loop's body may stop it.
}
_NONE = slice(0)


class Plan(NamedTuple):
    nodes: list[int]  # Positions in `Wiring.nodes`, rising.
    inputs: list[str]  # The starts that those read, in the order given.
    measures: list[int]  # Shape and Size nodes that are needed, and whose operand was cut away.
    unfed: list[str]  # The model's inputs that are needed, and are no starts.
    crossing: list[str]  # Where those come in: the last tensors that need them and no start.


class Wiring:
    """Who makes and who reads each tensor of the main graph. `model` is never changed."""

    def __init__(self, model: onnx.ModelProto, overridden: Collection[str] = ()) -> None:
        """`overridden` names the inputs with a stored default that are fed all the same."""
        self.model = model
        self.inputs = [one.name for one in declared.inputs(model, overridden)]
        self.outputs = list(dict.fromkeys(value.name for value in model.graph.output))
        self.stored = walk.stored_names(model.graph) - set(self.inputs)
        self.nodes = _in_order(model.graph.node)
        self.reads = [reads(node) for node in self.nodes]
        self.makers = {
            name: index for index, node in enumerate(self.nodes) for name in node.output if name
        }
        self.sized_by_data = self._sized_by_data()

    def __contains__(self, name: str) -> bool:
        return name in self.makers or name in self.stored or name in self.inputs

    def is_measure(self, index: int) -> bool:
        """Whether the node needs only a shape, which follows from the shapes of the inputs."""
        return (
            walk.operator(self.nodes[index]) in _MEASURES
            and len(self.reads[index]) == 1
            and self.reads[index][0] not in self.sized_by_data
        )

    def after(self, starts: Iterable[str], *, by_shape: bool = True) -> set[str]:
        """The starts, and all that depends on their values or, `by_shape`, on their shapes."""
        found = set(starts)
        for index, node in enumerate(self.nodes):
            if not found.isdisjoint(self.reads[index]) and (by_shape or not self.is_measure(index)):
                found.update(filter(None, node.output))
        return found

    def plan(self, starts: Sequence[str], ends: Sequence[str], *, measure: bool = False) -> Plan:
        """What it takes to compute `ends`. With `measure`, no tensor is needed for its shape."""
        given = set(starts)
        missing = set(self.inputs) - given
        skipped = set()
        for index, node in enumerate(self.nodes):
            if not missing.isdisjoint(self.reads[index]):
                if measure and self.is_measure(index):
                    skipped.add(index)
                else:
                    missing.update(name for name in node.output if name and name not in given)
        needed, nodes, measures = set(ends), [], []
        for index in reversed(range(len(self.nodes))):
            if any(name in needed and name not in given for name in self.nodes[index].output):
                if index in skipped:
                    measures.append(index)
                else:
                    nodes.append(index)
                    needed.update(self.reads[index])
        nodes.reverse()
        reached = self.after(given, by_shape=False)
        read = (self.reads[index] for index in nodes if not reached.isdisjoint(self.reads[index]))
        crossing = dict.fromkeys(name for names in (*read, ends) for name in names)
        return Plan(
            nodes=nodes,
            inputs=[name for name in dict.fromkeys(starts) if name in needed],
            measures=measures[::-1],
            unfed=[name for name in self.inputs if name in needed and name not in given],
            crossing=[name for name in crossing if name in missing and name not in reached],
        )

    def boundary(self, nodes: Collection[int]) -> list[str]:
        """What those nodes read from outside themselves, apart from what is constant."""
        inside, varying = set(nodes), self.after(self.inputs)
        names = (name for index in sorted(inside) for name in self.reads[index])
        return [
            name
            for name in dict.fromkeys(names)
            if name in varying and self.makers.get(name) not in inside
        ]

    def declared(self, name: str) -> onnx.ValueInfoProto:
        """As the model declares an input or an output; for any other tensor, its name alone."""
        graph = self.model.graph
        found = (one for one in (*graph.input, *graph.output) if one.name == name)
        return next(found, onnx.ValueInfoProto(name=name))

    def extract(
        self,
        plan: Plan,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        first: Sequence[onnx.NodeProto] = (),
    ) -> onnx.ModelProto:
        """A model of the plan's nodes, after the nodes `first`, with the weights that they read."""
        source, fed = self.model.graph, {value.name for value in inputs}
        model = _without_graph(self.model)
        graph = model.graph
        graph.name = source.name or "cut"
        graph.node.extend([*first, *(self.nodes[index] for index in plan.nodes)])
        for node in graph.node:  # One with several outputs may also make what is now an input.
            node.output[:] = [self.fresh(name) if name in fed else name for name in node.output]
        ends = {value.name for value in outputs}
        kept = {name for index in plan.nodes for name in self.reads[index]} | ends
        stored = (kept - fed) & self.stored
        graph.initializer.extend(one for one in source.initializer if one.name in stored)
        sparse = (one for one in source.sparse_initializer if one.values.name in stored)
        graph.sparse_initializer.extend(sparse)
        graph.input.extend([*inputs, *(one for one in source.input if one.name in stored)])
        graph.output.extend(outputs)
        inner = kept - fed - ends
        graph.value_info.extend(one for one in source.value_info if one.name in inner)
        notes = source.quantization_annotation
        graph.quantization_annotation.extend(one for one in notes if one.tensor_name in kept)
        model.functions.extend(_called(graph, self.model.functions))
        drop_unused(model)
        return model

    def up_to(self, ends: Sequence[str], also: Collection[str] = ()) -> onnx.ModelProto:
        """From the model's own inputs, of which it keeps those that it needs, and `also`."""
        plan = self.plan(self.inputs, ends)
        inputs = [name for name in self.inputs if name in plan.inputs or name in also]
        outputs = dict.fromkeys(ends)
        return self.extract(plan, [*map(self.declared, inputs)], [*map(self.declared, outputs)])

    def fresh(self, stem: str) -> str:
        """A name that no tensor of the main graph has."""
        name = f"{stem}/cut"
        while name in self:
            name += "_"
        return name

    def _sized_by_data(self) -> set[str]:
        """The tensors whose sizes may differ between inputs of one shape."""
        bodies = {(one.domain, one.name) for one in self.model.functions}
        hides_one = any(map(_holds_sizing, self.model.functions))
        data, found = set(self.inputs), set[str]()
        for node, names in zip(self.nodes, self.reads, strict=True):
            if node.op_type in walk.RANDOM:
                data.update(node.output)
            if data.isdisjoint(names) or (node.op_type in _MEASURES and found.isdisjoint(names)):
                continue
            data.update(node.output)
            if (
                not found.isdisjoint(names)
                or node.op_type in _SIZED_BY_DATA
                or any(map(_holds_sizing, walk.subgraphs(node)))
                or (hides_one and (node.domain, node.op_type) in bodies)
                or not data.isdisjoint(filter(None, node.input[_SIZES.get(node.op_type, _NONE)]))
            ):
                found.update(node.output)
        return found - {""}


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its branches and bodies take from around them. Each once."""
    captured = (name for inner in walk.subgraphs(node) for name in _captured(inner))
    return [name for name in dict.fromkeys((*node.input, *captured)) if name]


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the bodies of its local functions in place of their calls, where that can be done."""
    try:
        return flatten.inlined(model) if model.functions else model
    except CycleError:
        return model


def _holds_sizing(body: onnx.GraphProto | onnx.FunctionProto) -> bool:
    return any(node.op_type in _SIZED_BY_DATA for node in walk.nodes(body))


def _captured(graph: onnx.GraphProto) -> Iterator[str]:
    own = walk.stored_names(graph) | {value.name for value in graph.input}
    own.update(name for node in graph.node for name in node.output)
    names = [name for node in graph.node for name in reads(node)]
    return (name for name in (*names, *(one.name for one in graph.output)) if name not in own)


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    try:
        positions = flatten.order(nodes, map(reads, nodes))
    except CycleError:
        raise InputError(
            "It is not a valid ONNX model: its graph has a cycle. Export it again."
        ) from None
    return [nodes[index] for index in positions] if positions else list(nodes)


def _without_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    left_out = ("graph", "functions", "training_info")
    kept = {field.name: value for field, value in model.ListFields() if field.name not in left_out}
    return onnx.ModelProto(**kept)


def _called(
    graph: onnx.GraphProto, functions: Sequence[onnx.FunctionProto]
) -> list[onnx.FunctionProto]:
    bodies: dict[tuple[str, str], list[onnx.FunctionProto]] = {}
    for one in functions:
        bodies.setdefault((one.domain, one.name), []).append(one)
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [graph]
    while pending:
        for node in walk.nodes(pending.pop()):
            pending += bodies.pop((node.domain, node.op_type), [])
    return [one for one in functions if (one.domain, one.name) not in bodies]
