"""What the process that has onnx leaves on disk for the one that has the backend."""

from __future__ import annotations

from pathlib import Path

import msgspec

from accelbench.backend_findings import Operand
from accelbench.operator_evidence import Plan
from accelbench.report import Model, Record

_FILE = "planned.msgpack"


class Node(Record, frozen=True, kw_only=True):
    """Of the ONNX graph, for one turn. One that depends on no input is left out."""

    name: str
    operator: str
    results: list[str]  # Its outputs' names, after which runtimes also name what they make of it.
    readers: list[str]  # The names of the nodes that take them.
    macs: int | None
    inputs: list[Operand] | None
    outputs: list[Operand] | None
    weight_bytes: int
    is_inner: bool  # In a branch or a loop, whose own node counts its MACs too.


class Graph(Record, frozen=True, kw_only=True):
    nodes: list[Node]
    macs_counted: int  # A lower bound, if `why_uncounted` says anything.
    why_uncounted: str = ""


class Calibration(Record, frozen=True, kw_only=True):
    """A model with one output, `y`, and any batch."""

    path: str
    sha256: str
    precision: str
    dtype: str
    inputs: dict[str, list[int]]  # At batch 1.
    output: list[int]
    work: int  # At batch 1: MACs, bytes or operators, by what it measures.


class Calibrations(Record, frozen=True, kw_only=True):
    precision: str
    products: list[Calibration]
    adding: Calibration  # Its working set grows with its batch.
    streaming: Calibration | None  # Reads one large weight.
    largest_bytes: int
    outgrows_caches: bool | None  # None if their size is not known.
    one: Calibration
    many: Calibration


class Planned(Record, frozen=True, kw_only=True):
    graph: Graph
    calibrations: Calibrations | None
    why_no_calibrations: str = ""


def input_shapes(model: Model, batch: int) -> dict[str, list[int]]:
    rows = 1 if model.fixed_batch else batch
    return {
        one.name: [n * (rows if axis == one.batch_axis else 1) for axis, n in enumerate(one.shape)]
        for one in model.inputs
    }


def save(planned: Planned, folder: Path) -> Plan:
    (folder / _FILE).write_bytes(msgspec.msgpack.encode(planned))
    return Plan(folder=str(folder))


def load(plan: Plan) -> Planned:
    return msgspec.msgpack.decode(Path(plan.folder, _FILE).read_bytes(), type=Planned)
