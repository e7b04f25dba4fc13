"""What a running job is given: where to work, where to keep results, and how to speak."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from accelbench.job import Job, ModelRequest, PowerSettings

from .jobs import Entry, Jobs
from .observations import Observations
from .onlookers import Onlookers
from .store import Store


class JobFailedError(Exception):
    """The job cannot go on. What it has measured is kept."""


@dataclass
class Assignment:
    entry: Entry
    job: Job
    jobs: Jobs
    store: Store
    run_dir: Path
    power: PowerSettings
    chamber_command: str | None
    stopped: str  # How its last start ended, if it has had one.
    seen: Observations
    _warned_of_disk: bool = False

    @property
    def id(self) -> str:
        return self.entry.id

    def onlookers(self) -> Onlookers:
        chamber = self.chamber_command if self.job.soak else None
        return Onlookers(self.run_dir, self.power, chamber, self.seen.restarts)

    def subject(self, request: ModelRequest) -> str:
        """With its backend, where the job has several."""
        has_several = len({one.backend.label for one in self.job.models}) > 1
        return f"{request.name} on {request.backend.label}" if has_several else request.name

    def progress(self, text: str, left_s: float | None = None, done: float | None = None) -> None:
        self.entry.tell("progress", text, left_s, done)

    def notice(self, text: str) -> None:
        self.entry.tell("notice", text)

    async def flush(self, *, sync: bool = False) -> None:
        stored = await self.store.flush(sync=sync)
        if not stored and not self._warned_of_disk:
            self.notice(
                f"Results cannot be stored ({self.store.problem}), so they are held in memory. "
                "Free some space on the board."
            )
        self._warned_of_disk = not stored

    async def made_headway(self) -> None:
        """A soak that gets further each time will end, however often the machine goes down."""
        if self.entry.record.attempts:
            await self.jobs.change(self.entry, "running", attempts=0)
        await self.flush()
