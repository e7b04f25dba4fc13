"""One cell of a plan's matrix: a model on a backend with one choice of settings, for one target."""

from __future__ import annotations

import re

from accelbench.protocol import JobSpec
from accelbench.report import Record

_WORK_IN_NAME = re.compile(r"_([0-9a-f]{12})(?:-[0-9]+)?\.json\Z")


class Work(Record, frozen=True, kw_only=True):
    """What is measured, wherever that is."""

    id: str  # A digest of the files and the settings, so that changing either makes new work.
    model: str
    backend: str
    title: str  # With the settings that tell it from its neighbours in the matrix.
    spec: JobSpec  # With its files by their hashes.
    files: dict[str, str]  # The path that has each hash.
    seconds: float  # An estimate.


class FleetJob(Record, frozen=True, kw_only=True):
    work: Work
    target: str  # A board, or a pool of which any board will do.
    run: int = 1  # Of those that the plan asks for.

    @property
    def name(self) -> str:
        """Its report's. It is the same whichever board does it, so there cannot be two."""
        words = (self.work.model, self.work.backend)
        model, backend = (re.sub(r"[^\w.]+", "-", one)[:20].strip("-.") for one in words)
        again = f"-{self.run}" if self.run > 1 else ""
        return f"{self.target}_{model}_{backend}_{self.work.id}{again}.json"

    @property
    def title(self) -> str:
        return self.work.title + f", run {self.run}" * (self.run > 1)


def work_in(name: str) -> str | None:
    """The id of the work, from the name of a report that a fleet wrote."""
    match = _WORK_IN_NAME.search(name)
    return match[1] if match else None
