"""What `bench probe --json` prints."""

from __future__ import annotations

from typing import Literal

from accelbench.report import Record

Status = Literal["right", "wrong", "cpu", "unsupported", "not_probed"]
Outlook = Literal["ports", "falls_back", "needs_folding", "blocked", "too_large", "unknown"]
DOUBTFUL = "doubtful: "  # Begins the detail of a node that only just passes.


class Cell(Record, frozen=True, kw_only=True):
    status: Status
    detail: str | None = None

    @property
    def standing(self) -> Status | Literal["doubtful"]:
        is_doubted = self.status == "right" and (self.detail or "").startswith(DOUBTFUL)
        return "doubtful" if is_doubted else self.status


class Listed(Record, frozen=True, kw_only=True):
    number: int
    operator: str
    opset: int | None
    form: str
    models: list[str]


class Tried(Cell, frozen=True, kw_only=True):
    variant: int


class Prediction(Record, frozen=True, kw_only=True):
    model: str
    outlook: Outlook
    because_of: list[int]  # Variants.


class Column(Record, frozen=True, kw_only=True):
    backend: str
    version: str
    notes: list[str]
    variants: list[Tried]
    models: list[Prediction]


class Matrix(Record, frozen=True, kw_only=True):
    variants: list[Listed]
    backends: list[Column]


class Saved(Listed, frozen=True, kw_only=True):
    files: list[str]  # The model, its inputs and its right outputs.
    reason: str | None  # Why there are none.


class Fault(Record, frozen=True, kw_only=True):
    kind: str  # `wrong_output`, or why a run would skip it.
    detail: str


class Node(Record, frozen=True, kw_only=True):
    name: str
    operator: str
    outputs: list[str]


class Bisection(Record, frozen=True, kw_only=True):
    model: str
    backend: str
    node_count: int  # That depend on the inputs' values.
    runs: int  # Of the backend.
    fault: Fault | None = None  # Of the whole model. All that follows is null or empty without one.
    node: Node | None = None  # With which the fault first appears.
    position: int | None = None  # Of that node, from 1.
    nodes: list[Node]  # Of the small model.
    reproduced: Fault | None = None  # What the small model does alone.
    note: str | None = None
    files: list[str]  # The small model, its inputs and its right outputs.
