"""Hands a plan's jobs to Dask, and sees that each ends with a report or a reason.

Dask decides which board does what, and tries again. What it cannot know is settled here: a task
that no board is left for would wait for ever, so it is taken back and held until one returns.
"""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import anyio
import dask.config
from dask.utils import key_split
from distributed import Future
from distributed.client import FutureCancelledError

from accelbench.errors import InputError, one_line
from accelbench.fleet import driver
from accelbench.fleet.cluster import Cluster, make_room
from accelbench.fleet.driver import Ended, Run, Standing
from accelbench.fleet.folder import Folder
from accelbench.fleet.job import FleetJob
from accelbench.fleet.plan import Plan
from accelbench.ranking.grouping import grouped

RETRIES = 2  # For a job whose board goes down under it. It may be the cause.

_RECALL_S, _ROLL_CALL_S = 3.0, 3.0
_ADOPTED, _ONE_BOARDS, _A_POOLS = 2, 1, 0  # Priorities: what can go elsewhere comes last.
_NO_WORKER = Standing(state="lost", reason="its Dask worker does not answer")


class Listener(Protocol):
    def job_ended(self, job: FleetJob, board: str | None, reason: str | None) -> None: ...

    def notice(self, text: str) -> None: ...


class RunStoppedError(Exception):
    """Nothing more can be done. The boards keep their jobs, for the next run to adopt."""


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        jobs: Sequence[FleetJob],
        to_clear: Sequence[str],
        run: Run,
        cluster: Cluster,
        listener: Listener,
    ) -> None:
        self._plan, self._run, self._cluster, self._listener = plan, run, cluster, listener
        self._folder = Folder(Path(run.folder))
        self.standings: dict[str, Standing] = {}
        self.futures: dict[str, Future[Ended]] = {}  # Of the jobs that Dask has, by name.
        self.reshuffled = anyio.Event()  # Set when those change other than by succeeding.
        self._jobs = {job.name: job for job in jobs}
        self._held = dict(self._jobs)
        self._placings = itertools.count()
        self._finished: list[Future[Ended]] = []  # Held, so that Dask keeps them as done.
        self._placing = anyio.Lock()
        self._over, self._failure = anyio.Event(), ""
        self._files: dict[str, set[str]] = {}
        for job in jobs:
            self._files.setdefault(job.target, set()).update(job.work.files.values())
        self._boards = plan.boards_for([*self._files, *to_clear])

    async def seat_all(self) -> None:
        """Refuses the run before any board is spoken to."""
        in_lab = await self._cluster.lab_workers(self._boards)
        here = self._plan.addresses(name for name in self._boards if name not in in_lab)
        make_room(len(here))
        boards = self._plan.boards
        await _each(
            [functools.partial(self._seat_in_lab, name, at) for name, at in in_lab.items()]
            + [
                functools.partial(self._cluster.seat_here, boards[name], where)
                for name, where in here.items()
            ]
        )

    async def run(self) -> None:
        # Left to guess, Dask takes twice the age of a task at a heartbeat. That can be next to
        # nothing, and it then leaves boards idle beside long queues. A lab's has its own config.
        kinds = grouped(self._jobs.values(), lambda job: key_split(self._run.task_key(job, 0)))
        seconds = {
            kind: statistics.mean(job.work.seconds for job in jobs) for kind, jobs in kinds.items()
        }
        with dask.config.set({"distributed.scheduler.default-task-durations": seconds}):
            await self._see_through()

    async def _see_through(self) -> None:
        async with anyio.create_task_group() as self._group:
            self._cluster.client.subscribe_topic(self._run.id, self._on_event)
            async with self._placing:
                await _each([functools.partial(self._first_call, name) for name in self._boards])
                self._place()
            self._group.start_soon(self._call_the_roll)
            await self._over.wait()
            self._group.cancel_scope.cancel()
        if self._failure:
            raise RunStoppedError(self._failure)
        for job in self._held.values():
            self._listener.job_ended(job, None, self._why_held(job))

    async def dismiss_all(self, *, cancel: bool) -> None:
        async def dismiss(name: str) -> None:
            lost = name in self.standings and self.standings[name].state == "lost"
            with suppress(Exception):  # A worker that has gone needs no dismissing.
                await self._cluster.ask(name, driver.dismiss, cancel and not lost)

        with suppress(Exception):  # Nor does a scheduler that has gone have tasks.
            await self._cluster.client.cancel(list(self.futures.values()))
        await _each([functools.partial(dismiss, name) for name in self._cluster.seats])

    def _place(self) -> None:
        """Give Dask every held job that has a board."""
        for name, standing in self.standings.items():
            for report in standing.adopted:
                if job := self._held.pop(report, None):
                    self._submit([job], _ADOPTED, workers=[self._cluster.seats[name]])
        by_target = grouped(self._held.values(), lambda job: job.target)
        for target in sorted(by_target, key=self._plan.pools.__contains__):
            if self._has_board(target, "ready"):
                for job in by_target[target]:
                    del self._held[job.name]
                self._submit(
                    by_target[target], _A_POOLS if target in self._plan.pools else _ONE_BOARDS
                )
        self._note_reshuffle()
        self._end_if_done()

    def _submit(
        self, jobs: list[FleetJob], priority: int, workers: list[str] | None = None
    ) -> None:
        placing = next(self._placings)
        futures: list[Future[Any]] = self._cluster.client.map(
            driver.measure,
            jobs,
            key=[self._run.task_key(job, placing) for job in jobs],
            resources={self._run.resource(jobs[0].target): 1},
            workers=workers,
            retries=RETRIES,
            priority=priority,
            run_id=self._run.id,
            placing=placing,
        )
        for job, future in zip(jobs, futures, strict=True):
            self.futures[job.name] = future
            self._group.start_soon(self._await_end, job, future)

    async def _await_end(self, job: FleetJob, future: Future[Ended]) -> None:
        try:
            ended = await future
        except FutureCancelledError:
            if self.futures.get(job.name) is future:
                self._fail("the Dask scheduler dropped its jobs, or has gone")
            return
        except driver.BoardLostError as error:
            why = f"its board was lost {RETRIES + 1} times, and it may be the cause. Last, {error}"
            ended = Ended(reason=why)
        except Exception as error:  # A defect must cost this job, and not the run.
            ended = Ended(reason=f"its Dask task failed: {one_line(repr(error))}")
        if ended.unsaved:
            self._fail(f"{self._run.folder} cannot be written to: {ended.unsaved}")
        elif self.futures.get(job.name) is future:
            self._finished.append(self.futures.pop(job.name))
            if future.status == "error":
                self._note_reshuffle()
            self._listener.job_ended(job, ended.board, ended.reason)
            self._end_if_done()

    def _on_event(self, event: tuple[float, Sequence[Any]]) -> None:
        name, kind, text = event[1]
        if kind == "notice":
            self._listener.notice(f"{name}: {text}")
        elif not self._over.is_set():
            with suppress(RuntimeError):  # The run is being stopped.
                self._group.start_soon(self._take_out, name, Standing(state=kind, reason=text))

    async def _first_call(self, name: str) -> None:
        self.standings[name] = standing = await self._offered(name, await self._examine(name))
        if standing.state != "ready":
            self._tell_of(name, standing)
            self._group.start_soon(self._recall, name)

    async def _take_out(self, name: str, standing: Standing) -> None:
        async with self._placing:
            if self.standings[name].state != "ready":
                return
            self.standings[name] = standing
            self._tell_of(name, standing)
            try:
                await self._take_back([name, self._plan.boards[name].pool])
            except OSError:
                self._fail("the Dask scheduler has gone")
            self._place()
        await self._recall(name)

    async def _take_back(self, targets: list[str | None]) -> None:
        """Also whatever found no worker for a moment: Dask would not look for one again."""
        theirs = {
            name: one for name, one in self.futures.items() if self._jobs[name].target in targets
        }
        states = await self._cluster.task_states(theirs.values())
        served = {target for target in targets if target and self._has_board(target, "ready")}
        stuck = [
            name
            for name, future in theirs.items()
            if not future.done()
            and states[future.key] not in ("memory", "erred")
            and (self._jobs[name].target not in served or states[future.key] == "no-worker")
        ]
        self._held |= {name: self._jobs[name] for name in stuck}
        await self._cluster.client.cancel([self.futures.pop(name) for name in stuck])

    async def _recall(self, name: str) -> None:
        while self.standings[name].state in ("lost", "taken"):
            await anyio.sleep(_RECALL_S)
            standing = await self._examine(name)
            async with self._placing:  # So that its next withdrawal is heard after this.
                standing = await self._offered(name, standing)
                if standing.state != self.standings[name].state:
                    self._tell_of(name, standing)
                    self.standings[name] = standing
                    self._place()

    async def _examine(self, name: str) -> Standing:
        try:
            if name not in self._cluster.seats:
                await self._seat_again(name)
            keep = [report for report in self._folder.claims(name) if report in self._held]
            return await self._cluster.ask(name, driver.examine, keep)
        except InputError as error:
            return Standing(state="lost", reason=f"its Dask worker has gone, and {error}")
        except (OSError, KeyError):
            return _NO_WORKER

    async def _offered(self, name: str, standing: Standing) -> Standing:
        try:
            if standing.state == "ready":
                await self._cluster.ask(name, driver.offer)
        except (OSError, KeyError):
            return _NO_WORKER
        return standing

    async def _seat_again(self, name: str) -> None:
        if at := (await self._cluster.lab_workers([name])).get(name):
            await self._seat_in_lab(name, at)
        else:
            await self._cluster.seat_here(
                self._plan.boards[name], self._plan.addresses([name])[name]
            )

    async def _seat_in_lab(self, name: str, at: str) -> None:
        board = self._plan.boards[name]
        files = self._files.get(name, set()) | self._files.get(board.pool or "", set())
        await self._cluster.seat_in_lab(board, at, sorted(files))

    async def _call_the_roll(self) -> None:
        """A board whose worker has gone is taken, not lost: it can be given another."""
        with suppress(Exception):
            while True:
                await anyio.sleep(_ROLL_CALL_S)
                for name in await self._cluster.unseat_departed():
                    gone = Standing(state="taken", reason="its Dask worker has gone")
                    self._group.start_soon(self._take_out, name, gone)
        self._fail("the Dask scheduler has gone")

    def _has_board(self, target: str, state: driver.State) -> bool:
        return any(self.standings[name].state == state for name in self._plan.members(target))

    def _end_if_done(self) -> None:
        if not self.futures:
            targets = {job.target for job in self._held.values()}
            if not any(
                self._has_board(one, state) for one in targets for state in ("taken", "ready")
            ):
                self._over.set()

    def _why_held(self, job: FleetJob) -> str:
        first = self._plan.members(job.target)[0]
        why = f"{first} is out of use: {self.standings[first].reason}"
        return why if first == job.target else f"no board of {job.target} is left. {why}"

    def _tell_of(self, name: str, standing: Standing) -> None:
        words = {"ready": "is in use again", "taken": "is passed over for now"}
        what = words.get(standing.state, "is out of use")
        self._listener.notice(f"{name} {what}{f': {standing.reason}' if standing.reason else '.'}")

    def _note_reshuffle(self) -> None:
        self.reshuffled.set()
        self.reshuffled = anyio.Event()

    def _fail(self, why: str) -> None:
        self._failure = self._failure or why
        self._over.set()


async def _each(calls: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """All at once, and all to their end. The first refusal is raised as it is, not in a group."""
    refusals: list[InputError] = []

    async def call(one: Callable[[], Awaitable[None]]) -> None:
        try:
            await one()
        except InputError as error:
            refusals.append(error)

    async with anyio.create_task_group() as group:
        for one in calls:
            group.start_soon(call, one)
    if refusals:
        raise refusals[0]
