"""A private supervisor: it takes one job from the client that started it, and then ends."""

from __future__ import annotations

import os
import platform
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
import zmq

from accelbench import __version__
from accelbench import messages as m
from accelbench.errors import InputError
from accelbench.host import identity, lock
from accelbench.job import Job, Site
from accelbench.lifetime import adopt_orphans, end_with_parent
from accelbench.report import FORMAT, RULES, Report
from accelbench.transport import ipc_endpoint

from .children import ChildFailedError
from .job_run import JobRun
from .links import AsyncLink

_LOCK_RETRY_S = 0.5
_ORPHAN_GRACE_S = 1.5  # For a meter's guard to end its meter politely.


async def serve_private(run_dir: Path, site: Site) -> None:
    adopt_orphans()
    client = AsyncLink(zmq.ROUTER, ipc_endpoint(run_dir, "supervisor"))
    try:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            end_with_parent(signal.SIGTERM)
            async with anyio.create_task_group() as group:
                group.start_soon(_serve_one_job, client, run_dir, site)
                await anext(signals)
                group.cancel_scope.cancel()
    finally:
        client.close()
        _end_orphans()
    # Not after a crash, when the client still has to read the log in there.
    shutil.rmtree(run_dir, ignore_errors=True)


async def _serve_one_job(client: AsyncLink, run_dir: Path, site: Site) -> None:
    request = await client.receive()
    if not isinstance(request, m.Submit) or request.protocol != m.PROTOCOL:
        await client.send(m.Refused(message="The client and supervisor differ. Reinstall."))
        return
    ending: m.Message = m.Finished(interrupted="cancelled by the user")

    async def wait_for_cancel() -> None:
        while not isinstance(await client.receive(), m.Cancel):
            pass
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(wait_for_cancel)
        ending = await _run(request.job, site, run_dir, client)
        group.cancel_scope.cancel()
    await client.send(ending)


async def _run(job: Job, site: Site, run_dir: Path, client: AsyncLink) -> m.Message:
    if (held := lock.try_lock()) is None:
        await client.send(m.Notice(message="Another run is measuring this machine; waiting."))
        while (held := lock.try_lock()) is None:
            await anyio.sleep(_LOCK_RETRY_S)
    try:
        await client.send(m.Started(report=_empty_report(job, site)))
        await JobRun(job, site, run_dir, client.send).run()
    except InputError as error:
        return m.Refused(message=str(error))
    except (ChildFailedError, OSError) as error:
        return m.Finished(interrupted=str(error))
    finally:
        # Before the machine is let go: the next run may need the same meter.
        _end_orphans()
        os.close(held)
    return m.Finished(interrupted=None)


def _empty_report(job: Job, site: Site) -> Report:
    return Report(
        format=FORMAT,
        rules=RULES,
        device=identity.describe_device(site.device_name),
        versions={"accelbench": __version__, "python": platform.python_version()},
        command=job.command,
        clock=identity.read_clock(),
        results=[],
    )


def _end_orphans() -> None:
    """Whatever a child left behind has been adopted by this process."""
    _, survivors = psutil.wait_procs(psutil.Process().children(recursive=True), _ORPHAN_GRACE_S)
    for process in survivors:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(survivors, _ORPHAN_GRACE_S)
