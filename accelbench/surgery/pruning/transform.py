"""The whole edit of a graph. It runs nothing but single nodes, and reads few weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import helper, inliner

from accelbench.graph import census, declared, flatten, walk
from accelbench.graph.opsets import drop_unused
from accelbench.report import ModelInput
from accelbench.surgery.pruning import dead, interface, opsets
from accelbench.surgery.pruning.builder import CannotRewriteError
from accelbench.surgery.pruning.changes import Changes
from accelbench.surgery.pruning.facts import Facts
from accelbench.surgery.pruning.sizes import Dims
from accelbench.surgery.pruning.sweep import Goal, Sweep

FIRST_IR_WITH_CONSTANTS = 4  # Before it, every initializer had to be an input too.


class Wishes(NamedTuple):
    batch: int | None = None
    opset: int | None = None
    avoid: Sequence[str] = ()
    outputs: Sequence[str] = ()  # Those to keep. None of them means all.


class Transformed(NamedTuple):
    model: onnx.ModelProto
    changes: list[str]
    obstacles: list[str]  # Clauses. With any, the model is not what was wished for.
    working_bytes: int = 0  # The most that one node reads and writes, where its sizes are fixed.


def transform(
    model: onnx.ModelProto, inputs: Sequence[ModelInput], wishes: Wishes, folder: Path
) -> Transformed:
    """Takes `model` over. Large constants that it computes are kept in `folder`."""
    changes = Changes()
    model = _flattened(model, changes)
    model.ir_version = max(model.ir_version, FIRST_IR_WITH_CONSTANTS)
    source_opset = census.opset(model) or 0
    opset = wishes.opset or source_opset
    before = declared.inputs(model, [entry.name for entry in inputs])
    dims = interface.settle_inputs(model, inputs, wishes.batch, changes)
    named = {
        name: size
        for own in before
        for name, size in zip(own.shape or (), dims[own.name], strict=False)
        if isinstance(name, str) and name != "?" and isinstance(size, int)
    }
    if wishes.outputs and {value.name for value in model.graph.output} - set(wishes.outputs):
        interface.keep_outputs(model.graph, wishes.outputs, changes)
    dead.remove(model.graph, changes)
    # What can be folded goes first, so that no rule is asked for a node that is not needed.
    facts, stuck = _sweep(model, dims, source_opset, Goal(source_opset), changes, folder)
    if opset > source_opset > 0:
        try:
            opsets.upgrade(model, opset)
        except CannotRewriteError as error:
            return Transformed(model, changes.clauses(), [f"ONNX cannot convert it: {error}"])
    if wishes.avoid or opset != source_opset:
        goal = Goal(opset, frozenset(wishes.avoid))
        facts, stuck = _sweep(model, dims, max(opset, source_opset), goal, changes, folder)
    if opset != source_opset:
        changes.say(f"changed the opset from {source_opset} to {opset}")
    interface.declare_outputs(model.graph, facts, named)
    interface.forget_stale_shapes(model.graph)
    obstacles = _obstacles(model, stuck, wishes.avoid)
    _finish(model, opset, opset != source_opset)
    return Transformed(model, changes.clauses(), obstacles, _working_bytes(model.graph, facts))


def operators(model: onnx.ModelProto) -> dict[str, int]:
    """Those in the bodies of local functions too."""
    return dict(sorted(Counter(map(walk.operator, walk.every_node(model))).items()))


def _flattened(model: onnx.ModelProto, changes: Changes) -> onnx.ModelProto:
    with_domains: list[onnx.OperatorSetIdProto | onnx.NodeProto]
    with_domains = [*model.opset_import, *walk.every_node(model)]
    for one in with_domains:
        if one.domain == "ai.onnx":
            one.domain = ""
    functions = len(model.functions)
    model = flatten.flatten(model, "The model")
    if model.functions:  # They were written for another opset than the model.
        with suppress(RuntimeError, ValueError, onnx.checker.ValidationError):
            model = flatten.flatten(inliner.inline_local_functions(model, True), "The model")
    if inlined := functions - len(model.functions):
        changes.say(f"inlined {inlined} local function{'s' * (inlined > 1)}")
    _make_names_printable(model)
    return model


def _make_names_printable(model: onnx.ModelProto) -> None:
    """`flatten` tells the names in subgraphs apart with NULs, which C code would cut them at."""
    facts, names = Facts(model, Path()), dict[str, str]()

    def printable(name: str) -> str:
        if "\0" in name and name not in names:
            names[name] = facts.fresh(name.partition("\0")[0])
        return names.get(name, name)

    for graph in list(walk.graphs(model.graph))[1:]:
        sparse = (tensor.values for tensor in graph.sparse_initializer)
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = printable(value.name)
        for tensor in (*graph.initializer, *sparse):
            tensor.name = printable(tensor.name)
        for node in graph.node:
            node.input[:] = list(map(printable, node.input))
            node.output[:] = list(map(printable, node.output))


def _sweep(
    model: onnx.ModelProto,
    inputs: Mapping[str, Dims],
    opset: int,
    goal: Goal,
    changes: Changes,
    folder: Path,
) -> tuple[Facts, dict[tuple[str, str], str]]:
    facts = Facts(model, folder)
    for value in model.graph.input:
        facts.learn(value.name, value.type)
        if value.name in facts.elements:
            facts.dims[value.name] = inputs[value.name]
    sweep = Sweep(facts, changes, goal)
    sweep.run(model.graph, opset)
    dead.remove(model.graph, changes)
    return facts, sweep.stuck


def _obstacles(
    model: onnx.ModelProto, stuck: Mapping[tuple[str, str], str], avoid: Sequence[str]
) -> list[str]:
    found: dict[tuple[str, str], list[str]] = {}
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    for where in bodies:
        for node in walk.nodes(where):
            operator = walk.operator(node)
            why = stuck.get((operator, node.name))
            if why is None and operator in avoid:
                why = (
                    "an output is a copy of another tensor"
                    if isinstance(where, onnx.GraphProto)
                    else "ONNX cannot inline the function that it is in"
                )
            if why:
                found.setdefault((operator, why), []).append(node.name or node.output[0])
    return [
        f"{len(names)} {operator} (first: {names[0]}): {why}"
        if names[1:]
        else f"{operator} ({names[0]}): {why}"
        for (operator, why), names in found.items()
    ]


def _working_bytes(graph: onnx.GraphProto, facts: Facts) -> int:
    touched = ({*node.input, *node.output} - {""} for node in graph.node)
    varying = ([name for name in names if name not in facts.constants] for names in touched)
    return max((sum(map(facts.size_bytes, names)) for names in varying), default=0)


def _finish(model: onnx.ModelProto, opset: int, has_moved: bool) -> None:
    drop_unused(model)
    standard = helper.make_opsetid("", opset)
    if has_moved:
        dead.keep(model.opset_import, lambda one: bool(one.domain))
        model.opset_import.insert(0, standard)
    if has_moved and not model.functions:  # A runtime for an old opset refuses a new IR.
        oldest = helper.find_min_ir_version_for(list(model.opset_import), True)
        model.ir_version = max(oldest, FIRST_IR_WITH_CONSTANTS)
    for graph in walk.graphs(model.graph):
        seen: set[str] = set()
        for node in graph.node:  # Those of a branch may have met their namesakes.
            if node.name in seen:
                node.ClearField("name")
            seen.add(node.name)
