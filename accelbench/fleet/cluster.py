"""Dask's scheduler, client and workers, and which worker drives which board."""

from __future__ import annotations

import asyncio
import logging
import re
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, TypeVar, cast

import dask.config
from dask.typing import Key
from distributed import Client, Future, Scheduler, Worker
from distributed.comm.addressing import get_address_host, parse_host_port, unparse_host_port
from distributed.utils import get_ip

from accelbench.client.address import Address
from accelbench.errors import InputError, one_line
from accelbench.fleet import driver
from accelbench.fleet.descriptors import allow_connections
from accelbench.fleet.folder import Folder
from accelbench.fleet.plan import Board

T = TypeVar("T")

MOST_OWN_WORKERS = 500
LAB_WORKER = "accelbench-{board}"

# Always spelt out: without an address, Dask looks for its own by a route to the internet.
_LOOPBACK = "127.0.0.1"
_FILES_PER_WORKER = 16  # With its board's connection, and the scheduler's ends of its own.
_CONNECT_S = 10
_HEARTBEAT_S = 30.0  # A scheduler gives a worker up after five minutes, unless told otherwise.
_STARTING_AT_ONCE = 20
# The workers only wait on sockets. As Dask comes, 200 of them spend a core on watching themselves.
_QUIET = {
    "distributed.admin.tick.interval": "30s",
    "distributed.admin.tick.cycle": "60s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.log-length": 10,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.low-level-log-length": 10,
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,  # They are in this process, which may be suspended.
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
}
# Whatever this user's Dask is set to for a lab's cluster.
_OWN = {
    "distributed.comm.default-scheme": "tcp",
    "distributed.comm.require-encryption": False,
    "distributed.scheduler.work-stealing": True,
}


class _CalmWorker(Worker):
    """A scheduler asks for a hundred heartbeats a second in all, which no setting changes."""

    _next_beat = 0.0

    async def heartbeat(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _HEARTBEAT_S
            await super().heartbeat()


class Cluster:
    def __init__(self, client: Client, run: driver.Run, folder: Folder, *, is_own: bool) -> None:
        self.client, self._run, self._folder, self._is_own = client, run, folder, is_own
        self._scheduler = cast("Any", client.scheduler)  # It makes its methods up when called.
        self.address: str = self._scheduler.address
        self.seats: dict[str, str] = {}  # Each board's worker, by its address.
        self._workers: dict[str, Worker] = {}  # Those in this process.
        self._starting = asyncio.Semaphore(_STARTING_AT_ONCE)

    async def lab_workers(self, boards: Sequence[str]) -> dict[str, str]:
        """The addresses of those that the lab has named after boards."""
        if self._is_own:
            return {}
        wanted = {LAB_WORKER.format(board=name).lower(): name for name in boards}
        found = {}
        for at, info in (await self._scheduler.identity())["workers"].items():
            if board := wanted.get(str(info["name"]).lower()):
                if info["nthreads"] != 1:
                    raise InputError(
                        f"The Dask worker {info['name']} has {info['nthreads']} threads, and a "
                        "board does one job at a time. Start it with --nthreads 1."
                    )
                found[board] = at
        return found

    async def seat_in_lab(self, board: Board, at: str, files: list[str]) -> None:
        try:
            answers = await self.client.run(
                driver.seat_elsewhere, self._run, board, files, workers=[at]
            )
            problem = answers[at]
        except Exception as error:  # Whatever another machine's Python raised.
            problem = f"{one_line(repr(error), 200)}. Install this version of accelbench there."
        if problem:
            name = LAB_WORKER.format(board=board.name)
            raise InputError(f"The Dask worker {name} cannot drive its board: {problem}")
        self.seats[board.name] = at

    async def seat_here(self, board: Board, where: Address) -> None:
        async with self._starting:
            worker = _CalmWorker(
                self.address,
                name=f"{board.name}-{self._run.id}-{len(self._workers)}",
                host=_LOOPBACK if self._is_own else get_ip(get_address_host(self.address)),
                dashboard_address=f"{_LOOPBACK}:0",
                nthreads=1,
                memory_limit=0,
                local_directory=str(self._folder.scratch),
                death_timeout=60,
            )
            await worker
        self._workers[worker.address] = worker
        driver.seat(self._run, board, where, worker)
        self.seats[board.name] = worker.address

    async def ask(self, board: str, function: Callable[..., Awaitable[T]], *given: Any) -> T:
        """Call one of the driver's functions on the board's worker, outside Dask's queue."""
        at = self.seats[board]
        if worker := self._workers.get(at):
            return await function(self._run.id, *given, dask_worker=worker)
        answer: T = (await self.client.run(function, self._run.id, *given, workers=[at]))[at]
        return answer

    async def task_states(self, futures: Iterable[Future[Any]]) -> dict[Key, str | None]:
        keys = [future.key for future in futures]
        return dict(await self._scheduler.get_task_status(keys=keys))

    async def unseat_departed(self) -> list[str]:
        """The boards whose workers the scheduler no longer has."""
        seated = dict(self.seats)
        present = await self.client.nthreads()
        gone = [board for board, at in seated.items() if at not in present]
        return [board for board in gone if self.seats.pop(board, None)]

    async def close_workers(self) -> None:
        closing = (
            worker.close(timeout=2, executor_wait=False) for worker in self._workers.values()
        )
        await asyncio.gather(*closing, return_exceptions=True)


def scheduler_address(text: str) -> str:
    """As Dask takes it, and always with a host."""
    scheme, _, place = text.strip().rpartition("://")
    try:
        host, port = parse_host_port(place.rstrip("/"), default_port=8786)
    except ValueError:
        host, port = "", 0
    if (
        scheme.lower() not in ("", "tcp", "tls")
        or not re.fullmatch(r"[\w.:-]+", host)
        or not 0 < port < 2**16
    ):
        raise InputError(
            f"{one_line(text, 80)!r} is not a Dask scheduler's address. "
            "Write it as tcp://HOST:PORT or tls://HOST:PORT."
        )
    return f"{scheme.lower() or 'tcp'}://{unparse_host_port(host, port)}"


def make_room(boards: int) -> None:
    """For so many workers in this process. The usual limits give out at about a hundred."""
    if boards > MOST_OWN_WORKERS:
        raise InputError(
            f"One process drives at most {MOST_OWN_WORKERS} boards, not {boards:,}. Give "
            f"--scheduler a Dask cluster with workers named {LAB_WORKER.format(board='BOARD')}."
        )
    allow_connections(boards, _FILES_PER_WORKER)


@asynccontextmanager
async def started(scheduler: str | None, run: driver.Run, folder: Folder) -> AsyncIterator[Cluster]:
    async with AsyncExitStack() as stack:
        stack.enter_context(_quiet())
        if (at := scheduler) is None:
            stack.enter_context(dask.config.set(_OWN))
            own = Scheduler(
                host=_LOOPBACK,
                port=0,
                protocol="tcp",
                dashboard=False,
                dashboard_address=f"{_LOOPBACK}:0",
                local_directory=str(folder.scratch),
            )
            at = (await stack.enter_async_context(own)).address
        client = await _connected(at, stack)
        if scheduler:
            await _check_installed(client, at)
        cluster = Cluster(client, run, folder, is_own=scheduler is None)
        stack.push_async_callback(cluster.close_workers)
        yield cluster


async def _connected(at: str, stack: AsyncExitStack) -> Client:
    try:
        client = Client(at, asynchronous=True, set_as_default=False, timeout=_CONNECT_S)
        stack.push_async_callback(client.close)  # Also one that never connected, or it warns.
        await client
    except Exception as error:  # TLS, versions and strangers on the port each have their own.
        also = ", and the certificates in Dask's config" * at.startswith("tls:")
        raise InputError(
            f"Cannot use the Dask scheduler at {at}: {one_line(str(error), 200).rstrip('.')}. "
            f"Check the address, and that `dask scheduler` runs there{also}."
        ) from None
    return client


async def _check_installed(client: Client, at: str) -> None:
    """A scheduler unpickles each task, and every job would fail there."""
    try:
        await client.run_on_scheduler(driver.is_installed)
    except Exception as error:  # Whatever another machine's Python raised.
        raise InputError(
            f"The Dask scheduler at {at} cannot load a job: {one_line(repr(error), 200)}. "
            "Install this version of accelbench there."
        ) from None


@contextmanager
def _quiet() -> Iterator[None]:
    """A lost board is an everyday thing here, which Dask would log with a traceback."""
    loggers = [logging.getLogger(name) for name in list(logging.root.manager.loggerDict)]
    levels = {one: one.level for one in loggers if one.name.startswith(("distributed", "tornado"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(_QUIET), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
