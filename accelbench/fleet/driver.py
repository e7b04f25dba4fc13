"""What runs on a Dask worker, each of which drives one board.

A worker offers its board and its pool as Dask resources, and a task needs one of them. So a board
that is out of use has only to withdraw its offer, and Dask gives its tasks to the rest of the pool.
"""

from __future__ import annotations

import functools
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

import anyio
from distributed import Reschedule, Worker, get_worker

from accelbench.client import address
from accelbench.client.connection import DaemonError
from accelbench.client.session import FIRST_CONTACT_S, connected
from accelbench.errors import InputError
from accelbench.fleet.errand import Errands
from accelbench.fleet.folder import Folder
from accelbench.fleet.job import FleetJob
from accelbench.fleet.plan import Board
from accelbench.report import Record

# A `lost` board may come back, and a `taken` one will. One that has `refused` needs its owner.
State = Literal["ready", "lost", "taken", "refused"]

_FIRST_CONTACT_S = 2 * FIRST_CONTACT_S  # Hundreds are greeted at once.


class Run(Record, frozen=True, kw_only=True):
    id: str
    folder: str
    patience_s: float
    command: list[str]

    def resource(self, target: str) -> str:
        return f"{target}-{self.id}"

    def task_key(self, job: FleetJob, placing: int) -> str:
        """Dask learns how long tasks take by the start of their keys, so the target comes first."""
        return f"{job.target}-{job.work.id}-{job.run}-{self.id}-{placing}"


class Standing(Record, frozen=True, kw_only=True):
    state: State
    reason: str | None = None
    adopted: list[str] = []  # noqa: RUF012  The jobs that it already has.


class Ended(Record, frozen=True, kw_only=True):
    board: str | None = None
    reason: str | None = None  # Why there is no report.
    unsaved: str | None = None  # Why the folder takes no more, which stops the run.


class BoardLostError(Exception):
    """It went down with the job on it. Dask tries such a job again, a few times."""


class _Driver:
    def __init__(self, run: Run, board: Board, where: address.Address, worker: Worker) -> None:
        self.run, self.board, self.where, self.worker = run, board, where, worker
        self.folder = Folder(Path(run.folder))
        self.in_use = False
        self.working = anyio.Lock()
        self.scope = anyio.CancelScope()

    @asynccontextmanager
    async def errands(self, patience_s: float, *, greet: bool = False) -> AsyncIterator[Errands]:
        async with connected(self.where, patience_s) as session:
            if greet:
                await session.greet(patience_s)
            yield Errands(self.board.name, session, self.folder)

    def resources(self, amount: int) -> dict[str, float]:
        targets = filter(None, (self.board.name, self.board.pool))
        return {self.run.resource(target): amount for target in targets}

    def tell(self, kind: str, text: str) -> None:
        self.worker.log_event(self.run.id, [self.board.name, kind, text])

    async def withdraw(self, state: State, reason: str) -> None:
        """Only from the scheduler: the tasks that wait here must still start, to move on."""
        self.in_use = False
        await self.worker.scheduler.set_resources(
            worker=self.worker.address, resources=self.resources(0)
        )
        self.tell(state, reason)


_drivers: dict[tuple[str, str], _Driver] = {}  # By run and worker; a process may have many.


def is_installed() -> bool:
    """The call fails where this module cannot be imported."""
    return True


def seat(run: Run, board: Board, where: address.Address, worker: Worker) -> None:
    _drivers[run.id, worker.address] = _Driver(run, board, where, worker)


async def seat_elsewhere(
    run: Run, board: Board, files: list[str], dask_worker: Worker
) -> str | None:
    """Why this worker of the lab's cannot drive the board. It uses its own machine's keys."""
    if not Folder(Path(run.folder)).is_held_by(run.id):
        return f"it does not see the folder {run.folder}. Share it there, under the same path."
    if unseen := [path for path in files if not os.path.isfile(path)]:  # noqa: PTH113
        return f"it does not see {unseen[0]}. Share it there, under the same path."
    try:
        seat(run, board, address.find(board.remote), dask_worker)
    except InputError as error:
        return f"on its machine, {error}"
    return None


async def examine(run_id: str, keep: list[str], dask_worker: Worker) -> Standing:
    """Whether the board can be put to use. Of our jobs on it, only those in `keep` stay."""
    driver = _drivers[run_id, dask_worker.address]
    try:
        async with driver.working, driver.errands(_FIRST_CONTACT_S, greet=True) as errands:
            adopted = await errands.sweep(keep)
            if not adopted and (other := await errands.taken_by()):
                return Standing(state="taken", reason=other)
    except InputError as error:
        return Standing(state=_state_after(error), reason=str(error))
    except OSError as error:
        return Standing(state="refused", reason=f"its jobs cannot be saved: {error.strerror}")
    return Standing(state="ready", adopted=adopted)


async def offer(run_id: str, dask_worker: Worker) -> None:
    driver = _drivers[run_id, dask_worker.address]
    driver.in_use = True
    await dask_worker.set_resources(**driver.resources(1))


async def dismiss(run_id: str, cancel: bool, dask_worker: Worker) -> None:
    """With `cancel`, clear our jobs off the board. Otherwise they go on, for a later run."""
    driver = _drivers.pop((run_id, dask_worker.address))
    driver.in_use = False
    driver.scope.cancel()
    async with driver.working:
        if cancel and driver.folder.claims(driver.board.name):
            with suppress(InputError, OSError):  # The claims then stay.
                async with driver.errands(_FIRST_CONTACT_S, greet=True) as errands:
                    await errands.sweep()


async def measure(job: FleetJob, run_id: str, placing: int) -> Ended:
    """The task."""
    worker = get_worker()
    if (driver := _drivers.get((run_id, worker.address))) is None:
        return Ended(reason="the run was stopped")
    if driver.folder.has(job.name):
        return Ended()
    lost: BoardLostError | None = None
    async with driver.working:
        with anyio.CancelScope() as driver.scope:
            try:
                if driver.in_use and (ended := await _attempt(driver, job)):
                    return ended
            except BoardLostError as error:
                lost = error
    # A job that was adopted is tied to its board until now.
    await worker.scheduler.set_restrictions(worker={driver.run.task_key(job, placing): None})
    raise lost or Reschedule()


async def _attempt(driver: _Driver, job: FleetJob) -> Ended | None:
    """None if the board never took the job, which then has lost none of its tries."""
    name = driver.board.name
    async with driver.errands(driver.run.patience_s) as errands:
        try:
            adopted = await errands.sweep(keep=[job.name])
            if not adopted and (other := await errands.taken_by()):
                await driver.withdraw("taken", other)
                return None
            notice = functools.partial(driver.tell, "notice")
            return Ended(board=name, reason=await errands.measure(job, driver.run.command, notice))
        except OSError as error:
            return Ended(board=name, unsaved=error.strerror or str(error))
        except InputError as error:
            if isinstance(error, DaemonError) and error.code == "unknown_job":
                raise BoardLostError(f"{name} no longer has the job") from None
            await driver.withdraw(_state_after(error), str(error))
            if errands.accepted:
                raise BoardLostError(f"{name}: {error}") from None
            return None


def _state_after(error: InputError) -> State:
    return "refused" if isinstance(error, DaemonError) and error.code == "full" else "lost"
