"""One run from start to end: prepare every model, then idle power, sweep and repeats for each."""

from __future__ import annotations

import itertools
import math
import time

import anyio
import anyio.to_thread

from accelbench import messages as m
from accelbench.job import ModelRequest
from accelbench.measure.baseline import require_used
from accelbench.report import CoolDown, Measurement, Reason, Window
from accelbench.sensors import tuning

from . import observations, workers
from .assignment import Assignment
from .children import ChildFailedError
from .cool_down import Cooling
from .draft import Draft, skipped
from .forecast import Forecast
from .onlookers import AggregatorLostError
from .reports import RESULTS

_IDLE_SETTLE_S, _IDLE_WINDOW_S = 0.5, 1.0
_SLOWER_BY, _SLOWER_BY_S, _MOST_TRIES = 1.15, 0.1, 3


class JobRun:
    def __init__(self, assignment: Assignment) -> None:
        self._work, self._job, self._run_dir = assignment, assignment.job, assignment.run_dir
        self._onlookers = assignment.onlookers()
        self._cooling = Cooling(self._onlookers)
        self._drafts: list[Draft] = []
        self._forecast = Forecast()
        self._tickets = itertools.count(1)
        self._quickest_s = math.inf  # The shortest period that this model's windows were fitted to.
        self._subject = ""
        self._subject_began = time.monotonic()

    async def run(self) -> None:
        try:
            await self._onlookers.spawn()
            # All first, so that a bad third model is refused before an hour goes on the others.
            for index, request in enumerate(self._job.models):
                outcome = await self._prepare(request, index)
                self._drafts.append(Draft(self._work, request, outcome))
            require_used(self._job.baselines, [draft.reference for draft in self._drafts])
            for draft in self._drafts:
                await self._keep_result(draft)
            for draft in self._drafts:
                if draft.prepared:
                    await self._measure_model(draft, draft.prepared)
        finally:
            await self._onlookers.end()

    async def _prepare(self, request: ModelRequest, index: int) -> m.Prepared | Reason:
        try:
            prepared = await workers.prepare_model(self._work, request, index)
        except ChildFailedError as error:
            return error.reason
        if prepared.rebuilt:
            self._work.notice(f"Rebuilt {request.name}: its cache was damaged.")
        return prepared

    async def _measure_model(self, draft: Draft, prepared: m.Prepared) -> None:
        self._begin(draft.subject)
        # Until one batch is cleared, it is not known which chip computes, and so whose watts count.
        while draft.trial.comes_first and (pending := draft.pending()):
            if (reason := await self._objection(draft, prepared, pending[0])) is None:
                break
            draft.add(skipped(pending[0], reason))
            await self._keep_result(draft)
        if not draft.pending():
            return
        await self._onlookers.begin_model(draft.trial.backend.chip)
        draft.health = await anyio.to_thread.run_sync(tuning.read)
        for tries_left in reversed(range(_MOST_TRIES)):
            if await self._sweep_and_repeat(draft, prepared, may_start_over=tries_left > 0):
                return
            if draft.start_over():
                self._work.notice("The power source is slower than it seemed; starting over.")

    async def _sweep_and_repeat(
        self, draft: Draft, prepared: m.Prepared, *, may_start_over: bool
    ) -> bool:
        """False if a window proves too short for the power source's period, once that is learnt."""
        self._quickest_s = math.inf
        await self._cool_down(draft)
        draft.idle = await self._measure_idle()
        if any(request.cool_down_seconds for request in self._job.models):
            await self._cooling.note_start()
        while not (may_start_over and await self._proved_slower()):
            if not (pending := draft.pending()):
                return True
            self._begin(draft.next_subject())
            measurement = await self._measure_batch(draft, prepared, pending[0])
            draft.channels, draft.unread = self._onlookers.model_channels, self._onlookers.unread
            draft.add(measurement)
            name, backend = draft.model.name, draft.trial.backend
            self._work.seen.add(
                observations.of_measurement(name, backend, measurement, draft.channels)
            )
            await self._keep_result(draft)
            if measurement.evidence and not draft.trial.was_made:
                await draft.trial.profile(measurement.batch)
                await self._keep_result(draft)
        return False

    async def _measure_idle(self) -> m.IdleClosed:
        if self._onlookers.power_source:
            self._step("measuring idle power")
        pace = await self._pace()
        if pace.problem:
            return m.IdleClosed(idle=None, why_not=pace.problem)
        await anyio.sleep(max(pace.guard_s, _IDLE_SETTLE_S))
        start_ns = time.monotonic_ns()
        await anyio.sleep(max(pace.min_window_s, _IDLE_WINDOW_S) + 0.01)
        window = Window(start_ns=start_ns, end_ns=time.monotonic_ns(), iterations=0)
        close = m.CloseIdle(window=window, pace=pace)
        return await self._onlookers.ask(close, m.IdleClosed, _closing_s(pace))

    async def _objection(self, draft: Draft, prepared: m.Prepared, batch: int) -> Reason | None:
        if reason := prepared.why_not_at(batch):
            return reason
        return await draft.trial.clear(batch) if draft.trial.comes_first else None

    async def _measure_batch(self, draft: Draft, prepared: m.Prepared, batch: int) -> Measurement:
        if reason := await self._objection(draft, prepared, batch):
            return skipped(batch, reason)
        try:
            try:
                return await self._attempt(draft, prepared, batch)
            except AggregatorLostError:
                self._work.notice("The aggregator died; measuring again.")
                return await self._attempt(draft, prepared, batch)
        except ChildFailedError as error:
            return skipped(batch, error.reason)

    async def _attempt(self, draft: Draft, prepared: m.Prepared, batch: int) -> Measurement:
        request, onlookers = draft.request, self._onlookers
        began = time.monotonic()
        await onlookers.look_again()
        cool_down = await self._cool_down(draft)
        pace = await self._pace()
        task = m.Measure(
            ticket=next(self._tickets),
            prepared=prepared,
            batch=batch,
            warmup=request.warmup,
            min_seconds=request.min_seconds,
            min_calls=request.min_calls,
            guard_s=pace.guard_s,
            min_window_s=pace.min_window_s,
            aggregator=onlookers.data_endpoint,
            rate_hz=request.rate_hz,
        )
        began_ns = time.monotonic_ns()
        measured = await workers.infer(self._run_dir, request.limits, task, onlookers, self._hear)
        draft.trial.learn(measured)
        checked = await workers.check_outputs(
            self._run_dir, request.limits, prepared, batch, draft.trial.backend, measured
        )
        close = m.CloseBatch(
            ticket=task.ticket,
            batch=batch,
            pace=pace,
            checked=checked,
            idle=draft.idle,
            monitor_problem=onlookers.monitor_problem(),
            began_ns=began_ns,
            cool_down=cool_down,
        )
        closed = await onlookers.ask_once(close, m.BatchClosed, _closing_s(pace))
        self._forecast.learn(request, batch, measured.call_s, time.monotonic() - began)
        return closed.measurement

    async def _pace(self) -> m.Pace:
        pace = self._forecast.pace = await self._onlookers.pace()
        if not pace.problem:
            self._quickest_s = min(self._quickest_s, pace.period_s)
        return pace

    async def _proved_slower(self) -> bool:
        now = await self._onlookers.ask(m.AskPace(patience_s=0), m.Pace)
        return now.period_s > _SLOWER_BY * self._quickest_s + _SLOWER_BY_S

    async def _cool_down(self, draft: Draft) -> CoolDown | None:
        if longest_s := draft.request.cool_down_seconds:
            return await self._cooling.wait(longest_s, self._step)
        return None

    async def _keep_result(self, draft: Draft) -> None:
        concluded = await self._onlookers.ask(
            m.Conclude(draft=draft.as_if_ended_now()), m.Concluded
        )
        self._work.store.put(self._work.id, RESULTS, self._drafts.index(draft), concluded.result)
        # Between windows, and synced, or the kernel would write it back during one.
        await self._work.flush(sync=True)

    def _begin(self, subject: str) -> None:
        self._subject, self._subject_began = subject, time.monotonic()

    async def _hear(self, message: m.Message) -> None:
        if isinstance(message, m.Notice):
            self._work.notice(message.text)
        elif isinstance(message, m.Step):
            self._step(message.name)

    def _step(self, step: str) -> None:
        planned_s = sum(self._forecast.seconds(d.request, d.pending()) for d in self._drafts)
        remaining_s = max(1.0, planned_s - (time.monotonic() - self._subject_began))
        self._work.progress(f"{self._subject}: {step}", remaining_s)


def _closing_s(pace: m.Pace) -> float:
    """The longest that the aggregator may wait for the readings after a window."""
    return pace.guard_s + pace.min_window_s
