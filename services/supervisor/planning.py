"""From a stored job to the work that carries it out on this machine."""

from __future__ import annotations

from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from accelbench import environment, identity
from accelbench.backends import interpreters
from accelbench.job import Job, Site
from accelbench.report import FORMAT, RULES, Report

from . import reports, studies
from .assignment import Assignment
from .job_run import JobRun
from .soak_run import SoakRun
from .store import Parts


async def plan(assignment: Assignment, parts: Parts, site: Site) -> studies.Work:
    """A soak goes on from its stored parts. Anything else drops them, and starts again."""
    job, store, began_before = assignment.job, assignment.store, reports.HEADER in parts
    if not (job.soak and began_before):
        name = job.device_name or site.device_name
        header = Report(
            format=FORMAT,
            rules=RULES,
            device=await anyio.to_thread.run_sync(identity.describe_device, name),
            versions=environment.versions(),
            command=job.command,
            clock=identity.read_clock(),
            results=[],
        )
        store.put(assignment.id, reports.HEADER, 0, header)
    if job.soak:
        return SoakRun(assignment, job.soak, parts)
    study = studies.KINDS[job.study] if job.study else None
    if began_before:
        for kind in study.parts if study else (reports.RESULTS,):
            store.drop(assignment.id, kind)
        assignment.notice(f"The run starts again from the beginning: {assignment.stopped}.")
    return study.work(assignment) if study else JobRun(assignment)


def located(job: Job, files: Path, site: Site) -> Job:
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


def without_folders(message: str, files: Path) -> str:
    """A client knows its files by their names, not by where the board has put them."""
    first, *rest = message.split(f"{files}/")
    return first + "".join(part.partition("/")[2] for part in rest)
