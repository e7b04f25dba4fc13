"""The answer to each request. None of them names a command, a path or a library on this machine."""

from __future__ import annotations

import gzip
import shutil

import anyio
import anyio.to_thread
import msgspec

from accelbench import __version__, resolve
from accelbench import protocol as p
from accelbench.errors import InputError
from accelbench.host.headroom import MB

from . import reports
from .jobs import Jobs
from .refusal import RefusalError
from .runner import Runner
from .setting import Setting
from .store import Parts, Store
from .surveys import Surveys
from .thermometers import Thermometers
from .uploads import DISK_RESERVE, Uploads

# Decrypting, hashing and writing take time from the model, so uploads crawl while it is measured.
_UPLOAD_BYTES_PER_S_WHEN_BUSY = MB


class Desk:
    def __init__(
        self,
        setting: Setting,
        store: Store,
        jobs: Jobs,
        uploads: Uploads,
        runner: Runner,
        thermometers: Thermometers,
    ) -> None:
        self._setting, self._store, self._jobs = setting, store, jobs
        self._uploads, self._runner, self._thermometers = uploads, runner, thermometers
        # Over the uploads too: a job must not lose one as it enters.
        self._admitting = anyio.Lock()
        self._reporting = anyio.Lock()
        self._surveys = Surveys(setting, jobs, runner.machine)

    async def answer(self, request: p.Request) -> p.Reply:
        jobs = self._jobs
        match request:
            case p.Hello():
                name, meters = self._setting.device_name, list(self._setting.site.meters)
                return p.Welcome(version=__version__, device_name=name, meters=meters)
            case p.AskVitals():
                return await self._vitals()
            case p.Status():
                return await self._status(request)
            case p.ListJobs():
                return p.Jobs(jobs=jobs.infos())
            case p.Submit():
                async with self._admitting:
                    return await self._submit(request)
            case p.Offer() | p.Chunk():
                async with self._admitting:
                    return await self._upload(request)
            case p.Cancel():
                await self._runner.cancel(entry := jobs.find(request.job))
                return p.JobStatus(job=jobs.info(entry))
            case p.Delete():
                return await self._delete(request)
            case p.AskReport():
                async with self._reporting:
                    info = jobs.info(jobs.find(request.job))
                    parts = await self._store.parts(info.id)
                    return await anyio.to_thread.run_sync(_report_data, parts, info)
        assert isinstance(request, p.AskEnv)
        found = await self._surveys.environment(request.meter)
        return p.Env(json=msgspec.json.encode(found).decode())

    async def _vitals(self) -> p.Reply:
        heat, running_job = await self._thermometers.read(), self._jobs.in_state("running")
        return p.Vitals(
            version=__version__,
            device_name=self._setting.device_name,
            job=self._jobs.info(running_job[0]) if running_job else None,
            queued=len(self._jobs.in_state("queued")),
            temperature_c=max(heat.celsius.values(), default=None),
            null_reasons={"temperature_c": heat.why_none} if heat.why_none else {},
        )

    async def _status(self, request: p.Status) -> p.Reply:
        entry = self._jobs.find(request.job)
        if request.wait_s and entry.state not in p.ENDED and not entry.events_after(request.after):
            with anyio.move_on_after(request.wait_s):
                await entry.wait_for_change()
        return p.JobStatus(job=self._jobs.info(entry), events=entry.events_after(request.after))

    async def _submit(self, request: p.Submit) -> p.Reply:
        setting, spec = self._setting, request.job
        if (entry := self._jobs.submitted_before(request.key, spec)) is None:
            if not setting.private and any(model.names_a_path for model in spec.models):
                raise InputError("A client cannot name a path on the board. Upload the file.")
            job = resolve.resolve(spec, setting.config, setting.site, for_owner=setting.private)
            if not setting.private:
                self._require_room()
            if self._uploads.missing(job.uploads.values()):
                raise RefusalError(
                    "missing_upload", "A file of that job is not here. Upload it first."
                )
            entry = await self._jobs.add(request.key, spec, job)
            setting.log("job_queued", "info", job=entry.id, models=entry.record.models)
        return p.JobStatus(job=self._jobs.info(entry))

    def _require_room(self) -> None:
        limits = self._setting.config.daemon
        if len(self._jobs.in_state("queued")) >= limits.max_queued:
            raise RefusalError(
                "full",
                f"The queue is full, with {limits.max_queued} waiting. Wait, cancel one, "
                "or raise max_queued in the daemon's config.",
            )
        if self._store.size_bytes >= limits.max_results_mb * MB:
            raise RefusalError(
                "full",
                f"The board's results have reached its limit of {limits.max_results_mb:g} MB. Save "
                "some with `bench result` and remove them with `bench delete`, or raise "
                "max_results_mb in the daemon's config.",
            )
        if (free := shutil.disk_usage(self._setting.state_dir).free) < DISK_RESERVE:
            raise RefusalError(
                "full",
                f"The board's disk is full: a job needs {DISK_RESERVE // MB} MB, and "
                f"{free / MB:.1f} MB is free. Free some space.",
            )

    async def _upload(self, request: p.Offer | p.Chunk) -> p.Reply:
        if isinstance(request, p.Offer):
            needed = {one for entry in self._jobs.unfinished() for one in entry.record.uploads}
            offsets = await anyio.to_thread.run_sync(self._uploads.offer, request.files, needed)
            return p.Held(offsets=offsets)
        offsets = await anyio.to_thread.run_sync(self._uploads.receive, request)
        busy = self._runner.machine.turn.locked()
        return p.Held(
            offsets=offsets, pause_s=busy * len(request.data) / _UPLOAD_BYTES_PER_S_WHEN_BUSY
        )

    async def _delete(self, request: p.Delete) -> p.Reply:
        if not self._jobs.was_deleted(request.job):
            entry = self._jobs.find(request.job)
            if entry.state not in p.ENDED:
                raise RefusalError("not_now", f"Job {entry.id} is {entry.state}. Cancel it first.")
            await self._jobs.delete(entry)
            self._setting.log("job_deleted", "info", job=entry.id)
        return p.Deleted()


def _report_data(parts: Parts, info: p.JobInfo) -> p.ReportData:
    report = reports.assemble(parts, info)
    packed = gzip.compress(msgspec.json.encode(report), 1) if report else None
    return p.ReportData(job=info, gzip=packed)
