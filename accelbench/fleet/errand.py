"""Seeing a job through on one board. Each step can be taken again after a crash."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import anyio.to_thread
import msgspec
from msgspec.structs import replace

from accelbench import protocol as p
from accelbench import report_file
from accelbench.client.connection import DaemonError
from accelbench.client.session import Session, UploadTooLargeError
from accelbench.errors import InputError
from accelbench.fleet import brief
from accelbench.fleet.folder import Claim, Folder
from accelbench.fleet.job import FleetJob

_LONG_JOB_S = 600.0
# A daemon's refusals that are about the job. Any other is about the board.
_OF_THE_JOB = ("bad_job", "malformed", "missing_upload")


class Errands:
    """A `DaemonError` that leaves here is the board's fault, and an `OSError` the folder's."""

    def __init__(self, board: str, session: Session, folder: Folder) -> None:
        self._board, self._session, self._folder = board, session, folder
        self.accepted = False  # The board has taken the job.

    async def taken_by(self) -> str | None:
        """What others have given the board to do, if that is too long to queue behind."""
        ours = {claim.job for claim in self._folder.claims(self._board).values()}
        for job in (await self._session.call(p.ListJobs(), p.Jobs)).jobs:
            is_long = job.kind == "soak" or (job.remaining_s or 0) > _LONG_JOB_S
            if is_long and job.state not in p.ENDED and job.id not in ours:
                return f"it has a long {job.kind} of {', '.join(job.models)}, job {job.id}"
        return None

    async def measure(
        self, job: FleetJob, command: list[str], notice: Callable[[str], None]
    ) -> str | None:
        """Why the job has no report, or None once it has."""

        def tell(event: p.Event) -> None:
            if event.kind != "progress":
                notice(event.text)

        claim = self._folder.claims(self._board).get(job.name)
        found = claim and await self._find(claim)
        if claim and found and found.state == "cancelled":  # By a run that was being stopped.
            await self._collect(claim, found)
            found = None
        if not (claim and found):
            spec = replace(job.work.spec, device_name=self._board, command=command)
            claim = Claim(report=job.name, key=uuid.uuid4().hex, spec=spec)
            self._folder.claim(self._board, claim)
            files = {sha256: Path(path) for sha256, path in job.work.files.items()}
            try:
                found = await self._session.submit_hashed(spec, files, claim.key)
            except InputError as error:
                if not _is_of_the_job(error):
                    raise
                self._folder.release(self._board, claim)
                return str(error)
        self.accepted = True
        self._folder.claim(self._board, claim := replace(claim, job=found.id))
        ended = await self._session.follow(found.id, tell, self._session.patience_s)
        return await self._collect(claim, ended)

    async def sweep(self, keep: Collection[str] = ()) -> list[str]:
        """Clear the board of our jobs, saving any that is done. Gives those of `keep` that stay."""
        kept = []
        for report, claim in self._folder.claims(self._board).items():
            if (found := await self._find(claim)) is None:
                self._folder.release(self._board, claim)
            elif report in keep and not self._folder.has(report):
                self._folder.claim(self._board, replace(claim, job=found.id))
                kept.append(report)
            else:
                ended = await self._session.call(p.Cancel(job=found.id), p.JobStatus)
                await self._collect(claim, ended.job)
        return kept

    async def _find(self, claim: Claim) -> p.JobInfo | None:
        """Where the id never arrived, the key gives the job, or makes it if that never did."""
        request = p.Status(job=claim.job) if claim.job else p.Submit(key=claim.key, job=claim.spec)
        try:
            return (await self._session.call(request, p.JobStatus)).job
        except DaemonError as error:
            if error.code not in ("unknown_job", "full", *_OF_THE_JOB):
                raise
            return None

    async def _collect(self, claim: Claim, ended: p.JobInfo) -> str | None:
        """The board's copy goes only once ours is safe, and the claim only after that."""
        reason = None if ended.state == "done" else ended.reason or ended.state
        if reason is None and not self._folder.has(claim.report):
            _, data = await self._session.report(ended.id)
            reason = await anyio.to_thread.run_sync(self._save, claim.report, data or b"")
        with suppress(DaemonError):  # The claim then stays, for the next sweep.
            await self._session.call(p.Delete(job=ended.id), p.Deleted)
            self._folder.release(self._board, claim)
        return reason

    def _save(self, report: str, data: bytes) -> str | None:
        try:
            brief.of_text(data, report)
        except InputError:
            return "what the board sent is not a report that this version reads. Upgrade both."
        self._folder.save(report, report_file.to_json(msgspec.Raw(data)))
        return None


def _is_of_the_job(error: InputError) -> bool:
    if isinstance(error, UploadTooLargeError) or not isinstance(error, DaemonError):
        return True
    return error.code in _OF_THE_JOB
