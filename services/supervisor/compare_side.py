"""One side of a comparison, and each of its processes."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from accelbench import messages as m
from accelbench.comparison import Contender, Turns
from accelbench.host.pinning import Pause
from accelbench.job import ModelRequest
from accelbench.measure import histogram
from accelbench.report import Histogram, Measurement

from . import workers
from .assignment import Assignment
from .children import Child, ChildFailedError, running
from .memory_guard import MemoryGuard
from .trial import Trial

M = TypeVar("M", bound=m.Message)


@dataclass
class Side:
    role: str
    request: ModelRequest
    prepared: m.Prepared
    trial: Trial
    call_s: float = 0.0
    last_window: m.Measured | None = None

    @property
    def contender(self) -> Contender:
        trial = self.trial
        return Contender(
            model=self.prepared.model, backend=trial.backend, disclosure=trial.disclosure
        )


class SideFailedError(Exception):
    def __init__(self, side: Side, cause: ChildFailedError) -> None:
        super().__init__(f"the {side.role} failed: {cause}")
        self.kind = cause.reason.kind


class Player:
    """A side's process. Once loaded, it runs only in its own turns."""

    def __init__(self, work: Assignment, side: Side, child: Child) -> None:
        self.side, self.pid = side, child.pid
        self.window: Measurement | None = None
        self._work, self._child, self._limits = work, child, side.request.limits
        self._pause: Pause | None = None
        self._slices: list[Histogram] = []

    async def load(self, batch: int, cpus: list[int] | None) -> None:
        side = self.side
        task = m.TakeTurns(
            prepared=side.prepared, batch=batch, warmup=side.request.warmup, cpus=cpus
        )
        async with self._awake():
            measured = await self._converse(task, m.Measured)
            side.trial.learn(measured)
            side.call_s, self._pause = measured.call_s, Pause(self.pid)

    async def take_turn(self, slice_s: float, lead_in_s: float) -> None:
        expected_s = slice_s + 2 * self.side.call_s
        async with self._awake():
            self._child.step = "taking its turn"
            sliced = await self._child.ask(
                m.Slice(least_ns=round(slice_s * 1e9), lead_in_s=lead_in_s),
                m.Sliced,
                workers.deadline_s(self._limits, expected_s),
            )
        self._slices.append(sliced.histogram)

    async def end_with_window(self, task: m.Measure) -> m.Measured:
        async with self._awake(for_good=True):
            measured = await self._converse(task, m.Measured)
            self.side.trial.learn(measured)
        await self._child.end()
        return measured

    async def end(self) -> None:
        async with self._awake(for_good=True):
            await self._converse(m.Ready(), m.Ready)
        await self._child.end()

    def turns(self) -> Turns:
        return Turns(
            slice_p50_ns=[round(histogram.median_ns(one), 1) for one in self._slices],
            histogram=histogram.merge(self._slices, 1),
            window=self.window,
        )

    @asynccontextmanager
    async def _awake(self, *, for_good: bool = False) -> AsyncIterator[None]:
        if self._pause:
            self._pause.go_on()
        try:
            yield
        except ChildFailedError as error:
            raise SideFailedError(self.side, error) from None
        if self._pause and not for_good:
            self._pause.stop()

    async def _converse(self, task: m.Message, last: type[M]) -> M:
        async def hear(message: m.Message) -> None:
            if isinstance(message, m.Notice):
                self._work.notice(message.text)

        prepared = self.side.prepared
        return await workers.converse(self._child, self._limits, prepared, task, hear, last)


@asynccontextmanager
async def started(work: Assignment, side: Side) -> AsyncIterator[Player]:
    guard = MemoryGuard(side.request.limits.memory_reserve_mb)
    python = side.prepared.runtime.backend.python
    async with running("inference", work.run_dir, guard, python) as child:
        yield Player(work, side, child)
