"""Where each job of a plan stands. This is what `bench fleet --json` prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from accelbench.errors import InputError
from accelbench.fleet import brief, estimate
from accelbench.fleet.folder import Folder
from accelbench.fleet.job import FleetJob
from accelbench.fleet.plan import Plan
from accelbench.fleet.spread import PoolSpread, spreads
from accelbench.report import Record

# `kept` has its report from an earlier run. Only a dry run leaves a job `missing`.
JobState = Literal["done", "kept", "failed", "stopped", "missing"]


class JobOutcome(Record, frozen=True, kw_only=True):
    target: str
    work: str
    title: str
    state: JobState
    board: str | None = None
    report: str | None = None
    reason: str | None = None  # Why it has no report.
    problem: str | None = None  # What is wrong in its report.
    estimate_s: float


class Outcome(Record, frozen=True, kw_only=True):
    results: str
    estimate_s: float  # For the jobs that were missing.
    elapsed_s: float | None  # Null in a dry run.
    jobs: list[JobOutcome]
    pools: list[PoolSpread]


class Tally:
    """The folder has the last word: a job whose report is there has no reason."""

    def __init__(self, plan: Plan, jobs: Sequence[FleetJob], folder: Folder) -> None:
        self._plan, self._jobs, self._folder = plan, jobs, folder
        self._briefs: dict[str, brief.Brief] = {}
        self._outcomes = {job.name: one for job in jobs if (one := self._reported(job, "kept"))}
        self.missing = [job for job in jobs if job.name not in self._outcomes]
        self.estimate_s = estimate.plan_seconds(self.missing, plan.pools)

    def note(self, job: FleetJob, board: str | None, reason: str | None) -> JobOutcome:
        reason = reason or f"its report has not appeared in {self._folder.path}"
        ended = self._reported(job, "done") or _of(job, "failed", board=board, reason=reason)
        self._outcomes[job.name] = ended
        return ended

    def outcome(self, elapsed_s: float | None, stopped: str | None = None) -> Outcome:
        for job in self.missing:
            if job.name not in self._briefs:
                self._outcomes[job.name] = (
                    self._reported(job, "done")
                    or self._outcomes.get(job.name)
                    or _of(job, "stopped" if stopped else "missing", reason=stopped)
                )
        titles = {job.work.id: job.work.title for job in self._jobs}
        return Outcome(
            results=str(self._folder.path),
            estimate_s=self.estimate_s,
            elapsed_s=elapsed_s,
            jobs=[self._outcomes[job.name] for job in self._jobs],
            pools=spreads(self._plan.pools, sorted(self._briefs.items()), titles),
        )

    def _reported(self, job: FleetJob, state: JobState) -> JobOutcome | None:
        if not self._folder.has(job.name):
            return None
        path = self._folder.path / job.name
        try:
            self._briefs[job.name] = found = brief.of_file(path)
        except InputError as error:
            return _of(job, "failed", reason=str(error))
        return _of(job, state, board=found.board, report=str(path), problem=found.problem)


def _of(job: FleetJob, state: JobState, **fields: str | None) -> JobOutcome:
    return JobOutcome(
        target=job.target,
        work=job.work.id,
        title=job.title,
        state=state,
        estimate_s=job.work.seconds,
        **fields,
    )
