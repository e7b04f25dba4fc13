"""Takes jobs from the queue, one at a time, and sees each to exactly one ending."""

from __future__ import annotations

import os
import shutil
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread
import psutil
from msgspec.structs import replace

from accelbench import environment, identity, resolve
from accelbench.backends import interpreters
from accelbench.errors import InputError, one_line
from accelbench.host import lock
from accelbench.job import Job, Site
from accelbench.protocol import State
from accelbench.report import FORMAT, RULES, Report
from accelbench.soak_report import SoakReport

from . import reports, studies
from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .job_run import JobRun
from .jobs import Entry, Jobs
from .observations import Observations
from .setting import Setting
from .soak_run import SoakRun
from .store import Parts, Store, unpack
from .uploads import DISK_RESERVE, Uploads

CANCELLED = "cancelled by the user"
_LOCK_RETRY_S, _ROOM_RETRY_S = 0.5, 2.0
_ORPHAN_GRACE_S = 1.5  # For a meter's guard to end its meter politely.


class _Ending(NamedTuple):
    state: State
    reason: str | None = None
    bad_input: bool = False


class Runner:
    def __init__(self, setting: Setting, store: Store, jobs: Jobs, uploads: Uploads) -> None:
        self._setting, self._store, self._jobs, self._uploads = setting, store, jobs, uploads
        self.turn = anyio.Lock()  # Held by whatever has children: a job, or a look at the sensors.
        self.seen = Observations()
        self.job_dir: Path | None = None  # The running job's sockets are there.

    async def run(self) -> None:
        while True:
            await self._jobs.wait_for_work()
            async with self.turn:
                if entry := self._jobs.next_queued():
                    await self._see_through(entry)

    async def _see_through(self, entry: Entry) -> None:
        ending = _Ending("cancelled", CANCELLED)
        entry.cancel = anyio.CancelScope()
        try:
            with entry.cancel:
                ending = await self._attempt_with_room(entry)
        except anyio.get_cancelled_exc_class():
            if not entry.cancel.cancel_called:
                await self._put_back(entry, "the daemon was stopped")
                raise
        with anyio.CancelScope(shield=True):
            await self.finish(entry, *ending)
        entry.cancel = None

    async def finish(
        self, entry: Entry, state: State, reason: str | None, bad_input: bool = False
    ) -> None:
        verdict = None
        if entry.record.kind == "soak":
            info = replace(self._jobs.info(entry), state=state, reason=reason, bad_input=bad_input)
            parts = await self._store.parts(entry.id)
            try:
                report = await anyio.to_thread.run_sync(reports.assemble, parts, info)
            except Exception as error:  # The job must end even so, or it would hold up the queue.
                self._setting.log("internal_error", "error", traceback=_traceback(error))
            else:
                verdict = report.soak.verdict.outcome if isinstance(report, SoakReport) else None
        if await self._jobs.change(
            entry, state, reason=reason, bad_input=bad_input, verdict=verdict
        ):
            self.seen.endings[state] += 1
            self._setting.log(
                "job_ended",
                "warning" if state == "failed" else "info",
                job=entry.id,
                state=state,
                reason=reason,
            )

    async def _put_back(self, entry: Entry, why: str) -> None:
        if entry.state == "running":
            with anyio.CancelScope(shield=True):
                await self._jobs.change(entry, "queued", stopped=why)

    def _lacks_room(self) -> bool:
        folders = () if self._setting.private else (self._setting.state_dir, self._setting.run_dir)
        return any(shutil.disk_usage(folder).free < DISK_RESERVE for folder in folders)

    async def _attempt_with_room(self, entry: Entry) -> _Ending:
        """A full disk holds up the queue, where it would otherwise fail every job in it."""
        while True:
            if self._lacks_room():
                entry.tell("notice", "The board's disk is full; waiting for space.")
                while self._lacks_room():
                    await anyio.sleep(_ROOM_RETRY_S)
            ending = await self._attempt(entry)
            if ending.state == "done" or not self._lacks_room():
                return ending
            await self._put_back(entry, "the disk was full")

    async def _attempt(self, entry: Entry) -> _Ending:
        setting, record, boot_id = self._setting, entry.record, identity.read_clock().boot_id
        stopped = setting.last_ending or record.stopped or "the daemon died, or the power failed"
        if setting.last_ending and record.kind == "run" and record.attempts:
            return _Ending("failed", stopped)  # Its client is waiting, and can decide.
        # An orderly stop is not held against the job, unless the machine went down with it: that
        # is how a board answers a critical temperature or a flat battery.
        forgiven = record.stopped is not None and record.boot_id == boot_id
        attempts = max(0, record.attempts - forgiven)
        if attempts >= setting.config.daemon.max_attempts:
            return _Ending(
                "failed",
                f"it was started {attempts} times, and each time the daemon or the machine went "
                "down; it may be the cause, so it is not tried again",
            )
        files = setting.state_dir / "job"
        try:
            async with _machine(entry):
                await self._jobs.change(
                    entry, "running", attempts=attempts + 1, stopped=None, boot_id=boot_id
                )
                setting.log(
                    "job_started", "info", job=entry.id, kind=record.kind, models=record.models
                )
                with setting.scratch() as run_dir:
                    self.job_dir = run_dir
                    await self._perform(entry, files, run_dir, stopped)
        except InputError as error:
            return _Ending("failed", _without_folders(str(error), files), bad_input=True)
        except (ChildFailedError, JobFailedError, OSError) as error:
            return _Ending("failed", one_line(str(error)))
        except Exception as error:  # A defect must cost this job, and not the daemon.
            setting.log("internal_error", "error", job=entry.id, traceback=_traceback(error))
            return _Ending("failed", f"accelbench has a defect: {one_line(repr(error))}")
        finally:
            self.job_dir = None
            self.seen.job_stopped()
            shutil.rmtree(files, ignore_errors=True)
        return _Ending("done")

    async def _perform(self, entry: Entry, files: Path, run_dir: Path, stopped: str) -> None:
        site, parts = self._setting.site, await self._store.parts(entry.id)
        job = unpack(parts["job"][0], Job)
        if job.uploads:
            await anyio.to_thread.run_sync(self._uploads.lay_out, job.uploads, files)
        power = resolve.power_for(site, job.meter)
        assignment = Assignment(
            entry=entry,
            job=_located(job, files, site),
            jobs=self._jobs,
            store=self._store,
            run_dir=run_dir,
            power=power if job.power else replace(power, enabled=False),
            chamber_command=site.chamber_command,
            stopped=stopped,
            seen=self.seen,
        )
        work = await self._plan(assignment, parts)
        del parts  # Megabytes, for a long soak.
        await work.run()

    async def _plan(self, assignment: Assignment, parts: Parts) -> studies.Work:
        job, began_before = assignment.job, reports.HEADER in parts
        if not (job.soak and began_before):
            name = job.device_name or self._setting.site.device_name
            header = Report(
                format=FORMAT,
                rules=RULES,
                device=await anyio.to_thread.run_sync(identity.describe_device, name),
                versions=environment.versions(),
                command=job.command,
                clock=identity.read_clock(),
                results=[],
            )
            self._store.put(assignment.id, reports.HEADER, 0, header)
        if job.soak:
            return SoakRun(assignment, job.soak, parts)
        study = studies.KINDS[job.study] if job.study else None
        if began_before:
            for name in study.parts if study else (reports.RESULTS,):
                self._store.drop(assignment.id, name)
            assignment.notice(f"The run starts again from the beginning: {assignment.stopped}.")
        return study.work(assignment) if study else JobRun(assignment)


@asynccontextmanager
async def _machine(entry: Entry) -> AsyncIterator[None]:
    if (held := lock.try_lock()) is None:
        entry.tell("notice", "Another run is measuring this machine; waiting.")
        while (held := lock.try_lock()) is None:
            await anyio.sleep(_LOCK_RETRY_S)
    async with holding(held):
        yield


@asynccontextmanager
async def holding(machine_lock: int) -> AsyncIterator[None]:
    """Orphans are ended before the machine is let go: the next run may need the same meter."""
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(_end_orphans)
        os.close(machine_lock)


def _end_orphans() -> None:
    """Whatever a child left behind has been adopted by this process."""
    _, survivors = psutil.wait_procs(psutil.Process().children(recursive=True), _ORPHAN_GRACE_S)
    for process in survivors:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(survivors, _ORPHAN_GRACE_S)


def _located(job: Job, files: Path, site: Site) -> Job:
    """A private supervisor's paths are absolute, and so stay as they are."""
    models = [
        replace(
            model,
            backend=interpreters.settled(model.backend, site.interpreters),
            path=model.path and str(files / model.path),
            inputs_path=model.inputs_path and str(files / model.inputs_path),
            artifacts=[replace(one, path=str(files / one.path)) for one in model.artifacts],
        )
        for model in job.models
    ]
    return replace(job, models=models)


def _without_folders(message: str, files: Path) -> str:
    """A client knows its files by their names, not by where the board has put them."""
    first, *rest = message.split(f"{files}/")
    return first + "".join(part.partition("/")[2] for part in rest)


def _traceback(error: Exception) -> str:
    return "".join(traceback.format_exception(error))
