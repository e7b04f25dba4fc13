"""Count the ONNX graph's work, and write the calibration models. It needs onnx."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from accelbench.backend_findings import Operand
from accelbench.diagnosis.operators import calibration_models, costs, planned
from accelbench.errors import InputError, one_line
from accelbench.graph import external, file, flatten, macs, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.shapes import Shapes
from accelbench.messages import Prepared
from accelbench.operator_evidence import Plan


def plan(prepared: Prepared, batch: int) -> Plan:
    folder = Path(prepared.scratch, "operators")
    folder.mkdir(exist_ok=True)
    path = Path(prepared.path if prepared.runtime.converts else prepared.artifact.path)
    graph = count(path, planned.input_shapes(prepared.model, batch))
    calibrations, why_not = None, _why_no_calibrations(prepared)
    if not why_not:
        try:
            # A converter would keep its copies of the large one in the cache.
            calibrations = calibration_models.write(
                folder, prepared.precision, streams=not prepared.runtime.converts
            )
        except OSError as error:
            why_not = f"the calibration models could not be written: {error.strerror}"
    made = planned.Planned(graph=graph, calibrations=calibrations, why_no_calibrations=why_not)
    return planned.save(made, folder)


def count(path: Path, inputs: Mapping[str, Sequence[int]]) -> planned.Graph:
    try:
        model = file.read_model(path)
        if external.weight_files(path, model):
            external.read_small(path, model)
        model = flatten.flatten(model, str(path))
        shapes = Shapes(model, inputs)
        counted = list(_counted(model.graph, shapes, set(inputs), is_inner=False))
    except (InputError, OSError, IndexError, TypeError, AttributeError) as error:
        why = f"the graph could not be counted: {one_line(str(error), 200)}"
        return planned.Graph(nodes=[], macs_counted=0, why_uncounted=why)
    outer = [own for node, own in counted if not node.is_inner]
    reasons = sorted({reason for own in outer for reason in own.uncounted})
    return planned.Graph(
        nodes=[node for node, _ in counted],
        macs_counted=sum(own.macs for own in outer),
        why_uncounted=one_line(f"not counted: {'; '.join(reasons)}") if reasons else "",
    )


def _why_no_calibrations(prepared: Prepared) -> str:
    if prepared.given:
        return "the backend runs an artifact, and no calibration model was compiled as that was"
    if prepared.runtime.backend.options.get("open") == "manual":
        return "each calibration model would need the page to be opened again"
    return ""


def _counted(
    graph: onnx.GraphProto, shapes: Shapes, varying: set[str], *, is_inner: bool
) -> Iterator[tuple[planned.Node, macs.Count]]:
    """A runtime computes once what depends on no input, so that is counted as a weight."""
    readers: defaultdict[str, list[str]] = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node.name)
    for node in graph.node:
        bodies = list(walk.subgraphs(node))
        if not bodies and node.op_type not in walk.RANDOM and varying.isdisjoint(node.input):
            continue
        varying.update(filter(None, node.output))
        for body in bodies:
            varying.update(value.name for value in body.input)
            yield from _counted(body, shapes, varying, is_inner=True)
        own = macs.in_nodes([node], shapes)
        stored = (_operands([name], shapes) for name in node.input if name not in varying)
        described = planned.Node(
            name=node.name,
            operator=node.op_type,
            results=[name.partition("\0")[0] for name in node.output if name],
            readers=[reader for name in node.output if name for reader in readers[name]],
            macs=None if own.uncounted else own.macs,
            inputs=None if bodies else _operands(node.input, shapes),
            outputs=_operands(node.output, shapes),
            weight_bytes=sum(costs.size_bytes(one) for one in stored if one),
            is_inner=is_inner,
        )
        yield described, own


def _operands(names: Sequence[str], shapes: Shapes) -> list[Operand] | None:
    given = [name for name in names if name]
    if any(name not in shapes.dims for name in given):
        return None
    return [
        Operand(dtype=tensors.type_name(shapes.element(name)), shape=shapes.dims[name])
        for name in given
    ]
