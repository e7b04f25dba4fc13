"""The jobs that answer one question, and save a document of their own in place of a report."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from accelbench.report import Report, Study

from . import compare_run, diagnose_run
from .assignment import Assignment
from .store import Parts


class Work(Protocol):
    async def run(self) -> None: ...


class Kind(NamedTuple):
    work: Callable[[Assignment], Work]
    parts: tuple[str, ...]  # What it stores, and a new start drops.
    assemble: Callable[[Report, Parts], Study | None]  # From a report with no results.


KINDS = {
    "compare": Kind(compare_run.CompareRun, compare_run.PARTS, compare_run.assemble),
    "diagnose": Kind(diagnose_run.DiagnoseRun, diagnose_run.PARTS, diagnose_run.assemble),
}
