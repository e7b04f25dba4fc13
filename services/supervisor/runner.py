"""Takes jobs from the queue, one at a time, and sees each to exactly one ending."""

from __future__ import annotations

import shutil
import traceback
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread
from msgspec.structs import replace

from accelbench import identity, resolve
from accelbench.errors import InputError, one_line
from accelbench.job import Job
from accelbench.protocol import ENDED, State
from accelbench.soak_report import SoakReport

from . import planning, reports
from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .jobs import Entry, Jobs
from .machine import Machine
from .observations import Observations
from .setting import Setting
from .store import Store, unpack
from .uploads import DISK_RESERVE, Uploads

_CANCELLED = "cancelled by the user"
_ROOM_RETRY_S = 2.0
_MACHINE_IS_BUSY = "Another run is measuring this machine; waiting."


class _Ending(NamedTuple):
    state: State
    reason: str | None = None
    bad_input: bool = False


class Runner:
    def __init__(self, setting: Setting, store: Store, jobs: Jobs, uploads: Uploads) -> None:
        self._setting, self._store, self._jobs, self._uploads = setting, store, jobs, uploads
        self.machine = Machine()
        self.seen = Observations()
        self.job_dir: Path | None = None  # The running job's sockets are there.

    async def run(self) -> None:
        while True:
            await self._jobs.wait_for_work()
            async with self.machine.turn:
                if entry := self._jobs.next_queued():
                    await self._see_through(entry)

    async def _see_through(self, entry: Entry) -> None:
        ending = _Ending("cancelled", _CANCELLED)
        entry.cancel = anyio.CancelScope()
        try:
            with entry.cancel:
                ending = await self._attempt_with_room(entry)
        except anyio.get_cancelled_exc_class():
            if not entry.cancel.cancel_called:
                await self._put_back(entry, "the daemon was stopped")
                raise
        with anyio.CancelScope(shield=True):
            await self._finish(entry, *ending)
        entry.cancel = None

    async def cancel(self, entry: Entry) -> None:
        """Returns once the job has ended, so that no crash can undo it."""
        if entry.cancel:
            entry.cancel.cancel()
        elif entry.state == "queued":
            entry.withdrawn = True
            await self._finish(entry, "cancelled", _CANCELLED)
        while entry.state not in ENDED:
            await entry.wait_for_change()

    async def _finish(
        self, entry: Entry, state: State, reason: str | None, bad_input: bool = False
    ) -> None:
        verdict = None
        if entry.record.kind == "soak":
            info = replace(self._jobs.info(entry), state=state, reason=reason, bad_input=bad_input)
            parts = await self._store.parts(entry.id)
            try:
                report = await anyio.to_thread.run_sync(reports.assemble, parts, info)
            except Exception:  # The job must end even so, or it would hold up the queue.
                self._setting.log("internal_error", "error", traceback=traceback.format_exc())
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
            async with self.machine.when_free(lambda: entry.tell("notice", _MACHINE_IS_BUSY)):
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
            return _Ending("failed", planning.without_folders(str(error), files), bad_input=True)
        except (ChildFailedError, JobFailedError, OSError) as error:
            return _Ending("failed", one_line(str(error)))
        except Exception as error:  # A defect must cost this job, and not the daemon.
            setting.log("internal_error", "error", job=entry.id, traceback=traceback.format_exc())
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
            job=planning.located(job, files, site),
            jobs=self._jobs,
            store=self._store,
            run_dir=run_dir,
            power=power if job.power else replace(power, enabled=False),
            chamber_command=site.chamber_command,
            stopped=stopped,
            seen=self.seen,
        )
        work = await planning.plan(assignment, parts, site)
        del parts  # Megabytes, for a long soak.
        await work.run()
