"""The supervisor's life: open the store, listen, run jobs, and stop in order on a signal."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from contextlib import closing

import anyio

from accelbench.lifetime import adopt_orphans

from . import scrapes
from .desk import Desk
from .front import Front
from .jobs import Jobs
from .listeners import listening
from .notify import notify, watchdog_period_s
from .runner import Runner
from .setting import Setting
from .store import Store
from .thermometers import Thermometers
from .uploads import Uploads

DATABASE = "jobs.sqlite"
_RETRY_STORING_S = 10.0


async def serve(setting: Setting, on_ready: Callable[[], None]) -> None:
    adopt_orphans()
    stops = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)
    with (
        anyio.open_signal_receiver(*stops) as signals,
        closing(Store(setting.state_dir / DATABASE, durable=not setting.private)) as store,
        listening(setting) as sockets,
        scrapes.bound(setting.config.daemon) as metrics_socket,
    ):
        jobs = Jobs(store)
        uploads = Uploads(setting.state_dir / "uploads", setting.config.daemon.max_uploads_mb)
        runner = Runner(setting, store, jobs, uploads)
        thermometers = Thermometers(lambda: runner.job_dir)
        desk = Desk(setting, store, jobs, uploads, runner, thermometers)
        async with anyio.create_task_group() as group:
            for socket, admits in sockets:
                group.start_soon(Front(socket, desk.answer, setting.log, admits).serve)
            if metrics_socket:
                from .metrics import Metrics  # prometheus_client, only where it is wanted.

                page = Metrics(setting.device_name, jobs, runner.seen, thermometers).page
                group.start_soon(scrapes.Scrapes(page, setting.log).serve, metrics_socket)
            group.start_soon(runner.run)
            group.start_soon(_retry_storing, store, setting)
            if period_s := watchdog_period_s():
                group.start_soon(_feed_watchdog, period_s)
            on_ready()
            notify("READY=1", f"STATUS=Listening on {' '.join(setting.endpoints)}")
            await anext(signals)
            notify("STOPPING=1")
            group.cancel_scope.cancel()
        if not await store.flush(sync=True):
            setting.log("results_lost", "error", reason=store.problem)


async def _feed_watchdog(period_s: float) -> None:
    """From the loop that answers clients and keeps deadlines, so that its stalling is noticed."""
    while True:
        notify("WATCHDOG=1")
        await anyio.sleep(period_s)


async def _retry_storing(store: Store, setting: Setting) -> None:
    while True:
        # On the sensors' grid, so that it wakes no core by itself.
        await anyio.sleep(_RETRY_STORING_S - time.monotonic() % _RETRY_STORING_S)
        if store.problem and not await store.flush(sync=True):
            setting.log("cannot_store", "error", reason=store.problem)
