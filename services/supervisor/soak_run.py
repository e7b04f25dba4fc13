"""One soak, from its start or from where it was cut off: the models' turns, lap by lap."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Awaitable, Callable

import anyio
from msgspec.structs import replace

from accelbench import messages as m
from accelbench.errors import InputError
from accelbench.identity import read_clock
from accelbench.job import ModelRequest
from accelbench.measure.disclose import describe_backend
from accelbench.measure.histogram import percentile_ns
from accelbench.racing import first_of
from accelbench.soak import intervals
from accelbench.soak_evidence import GapKind, Interval, SoakEvidence, SoakPlan, Strand

from . import observations, workers
from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .draft import unprepared_model
from .soak_journal import SoakJournal
from .soak_watch import SoakWatch
from .store import Parts
from .trial import Trial

_MOST_GAPS = 1000
# In a row, with no lap between. Being killed is no fault of the model's, so it is borne longer.
_MOST_FAILURES = {"crash": 3, "killed": 20}
_RETRY_S = 0.2
_MOST_BEHIND_NS = 3600 * 10**9
_PROGRESS_STEPS, _LONGEST_PROGRESS_S = 50, 60.0
_REFERENCE_SLOWDOWN = 4


class SoakRun:
    def __init__(self, assignment: Assignment, plan: SoakPlan, parts: Parts) -> None:
        self._work, self._plan = assignment, plan
        # Each strand's request, its batch (0 if none was given), and its model's place in the job.
        self._asked = [
            (request, batch, index)
            for index, request in enumerate(assignment.job.models)
            for batch in request.batches or [0]
        ]
        fresh = SoakEvidence(
            plan=plan,
            running=True,
            channels=[],
            strands=[_unprepared(request, batch) for request, batch, _ in self._asked],
            gaps=[],
        )
        self._journal = SoakJournal(assignment.store, assignment.id, parts, fresh, read_clock())
        self._share_ns = round(plan.duration_s * 1e9 / len(self._asked))
        self._prepared: dict[int, m.Prepared] = {}
        self._trials: dict[int, Trial] = {}
        self._failures: Counter[tuple[int, str]] = Counter()
        self._gone_wrong: set[int] = set()
        self._watch = SoakWatch(assignment, self._journal)
        self._shown_at = 0.0

    async def run(self) -> None:
        journal = self._journal
        self._work.seen.gaps = journal.gap_kinds
        if journal.resumed:
            detail = self._work.stopped + ", and the machine restarted" * journal.rebooted
            journal.add_gap("reboot" if journal.rebooted else "restart", detail, None, read_clock())
            self._work.notice(f"The soak goes on after a gap: {detail}.")
        await self._work.flush(sync=True)
        try:
            await self._watch.onlookers.spawn()
            for index in self._unfinished():
                while index in self._unfinished() and not await self._bear(
                    index, self._prepare, "prepare"
                ):
                    pass
            if self._unfinished():
                await self._watch.begin()
                await first_of(self._take_turns, self._watch.guard_ceiling)
        finally:
            await self._watch.onlookers.end()

    def _unfinished(self) -> list[int]:
        journal = self._journal
        return [
            index
            for index, strand in enumerate(journal.evidence.strands)
            if strand.given_up is None and journal.load_ns[index] < self._share_ns
            if journal.evidence.overheat is None
        ]

    async def _take_turns(self) -> None:
        while unfinished := self._unfinished():
            neediest = min(unfinished, key=self._journal.load_ns.__getitem__)
            await self._bear(neediest, self._turn, "inference")

    async def _bear(self, index: int, step: Callable[[int], Awaitable[None]], role: str) -> bool:
        """Whether the step came to its end. If not, that is recorded as a gap."""
        if self._journal.gaps >= _MOST_GAPS:
            raise JobFailedError(f"the load broke off {_MOST_GAPS} times")
        try:
            await step(index)
        except ChildFailedError as error:
            await self._record_failure(index, error, role)
            return False
        return True

    async def _record_failure(self, index: int, error: ChildFailedError, role: str) -> None:
        strand = self._journal.evidence.strands[index]
        name = self._journal.evidence.name_of(strand)
        kind: GapKind = "killed" if error.from_outside else "crash"
        self._failures[index, kind] += 1
        self._work.seen.add(None)
        # A model that rejects its batch, or needs an operator that is lacking, has not crashed.
        hopeless = error.reason.kind in ("shape", "unsupported")
        if not hopeless:
            self._journal.add_gap(kind, str(error), name, read_clock())
        if hopeless or self._failures[index, kind] >= _MOST_FAILURES[kind]:
            self._journal.save_strand(index, replace(strand, given_up=error.reason))
            self._work.notice(f"Gave up on {name}: {error}.")
        else:
            self._work.notice(f"Starting {name} again: {error}.")
            self._work.seen.restarts[role] += 1
        await self._work.flush()
        await anyio.sleep(_RETRY_S * self._failures[index, kind])

    async def _prepare(self, index: int) -> None:
        request, asked_batch, place = self._asked[index]
        run_dir, limits = self._work.run_dir, request.limits
        if place not in self._prepared:
            self._prepared[place] = await workers.prepare_model(self._work, request, place)
        prepared = self._prepared[place]
        trial = self._trials[index] = Trial(self._work, request, prepared)
        before, batch = self._journal.evidence.strands[index], asked_batch or prepared.first_batch
        if prepared.why_not_at(batch):
            fixed = " or ".join(map(str, prepared.batches))
            raise InputError(f"{request.name}'s batch is fixed at {fixed}. Leave out --batches.")
        if trial.comes_first and (reason := await trial.clear(batch)):
            raise ChildFailedError(reason.kind, reason.detail)
        if not trial.comes_first:
            await trial.profile(batch)
        backend = replace(trial.backend, self_timed=before.backend.self_timed)
        if before.settings and not trial.comes_first:
            # Only the profile tells this, and an earlier start may have had none.
            backend = replace(backend, computed_in=before.backend.computed_in)
        strand = replace(before, model=prepared.model, backend=backend, batch=batch)
        if before.settings and (strand.model, strand.backend) != (before.model, before.backend):
            raise JobFailedError(
                f"the model, the runtime or the thread count of {request.name} changed during a gap"
            )
        task = m.SaveReference(
            prepared=prepared, batch=strand.batch, threads=strand.backend.threads
        )
        timeout_s = _REFERENCE_SLOWDOWN * limits.timeout_seconds
        try:
            saved = await workers.ask_prepare(
                run_dir, limits, "computing the right outputs", task, m.Checked, timeout_s
            )
        except ChildFailedError as error:
            if error.from_outside:
                raise
            saved = m.Checked(deviation=None, why_not=str(error))
        self._journal.save_strand(index, replace(strand, unchecked=saved.why_not or None))

    async def _turn(self, index: int) -> None:
        request, _, place = self._asked[index]
        journal = self._journal
        await self._watch.begin_turn(index)
        strand = journal.evidence.strands[index]
        left_ns, turn_ns = self._share_ns - journal.load_ns[index], round(self._plan.turn_s * 1e9)
        trial, prepared = self._trials[index], self._prepared[place]
        task = m.Sustain(
            prepared=prepared,
            precision=strand.backend.precision or prepared.precision,
            batch=strand.batch,
            warmup=request.warmup,
            rate_hz=request.rate_hz,
            turn_ns=left_ns if left_ns < 1.1 * turn_ns else turn_ns,
            lap_ns=round(intervals.lap_seconds(self._share_ns / 1e9) * 1e9),
            checked=strand.unchecked is None,
        )

        async def hear(message: m.Message) -> None:
            if isinstance(message, m.Step):
                self._show(index, message.name)
            elif isinstance(message, m.Notice):
                self._work.notice(message.text)
            elif isinstance(message, m.Measured):
                trial.learn(message)
                now, told = journal.evidence.strands[index], trial.disclosure
                backend = replace(now.backend, self_timed=message.self_timed)
                now = replace(now, backend=backend, settings=told.settings, disclosure=told)
                journal.save_strand(index, now)
            elif isinstance(message, m.Lap):
                await self._record_lap(index, message)

        await workers.sustain(self._work.run_dir, request.limits, task, self._watch.onlookers, hear)

    async def _record_lap(self, index: int, lap: m.Lap) -> None:
        journal = self._journal
        ended = replace(read_clock(), monotonic_ns=lap.window.end_ns)
        close = m.CloseLap(lap=lap, start_ns=sum(journal.load_ns), wall_time=ended.wall_time)
        interval = await self._watch.close_lap(index, close)
        if "memory" in self._trials[index].unknown:
            interval = intervals.of_another_process(interval)
        journal.add_lap(index, interval, ended)
        strand, channels = journal.evidence.strands[index], journal.evidence.channels
        self._work.seen.add(observations.of_lap(strand, interval, lap.histogram, channels))
        await self._work.made_headway()
        if lap.lateness and lap.lateness.histogram.min_ns > _MOST_BEHIND_NS:
            detail = f"it fell an hour behind {lap.lateness.rate_hz:g} Hz; lower --rate"
            raise ChildFailedError("unsupported", detail)
        await self._watch.revive_silent_sensors(index, interval)
        for kind in _MOST_FAILURES:
            self._failures[index, kind] = 0
        if interval.wrong and index not in self._gone_wrong:
            self._gone_wrong.add(index)
            self._work.notice(f"{self._work.subject(self._asked[index][0])} gave a wrong output.")
        period_s = min(self._plan.duration_s / _PROGRESS_STEPS, _LONGEST_PROGRESS_S)
        if lap.number == 0 or time.monotonic() - self._shown_at >= period_s:
            self._show(index, _describe(interval, strand.batch))

    def _show(self, index: int, step: str) -> None:
        self._shown_at = time.monotonic()
        left_s = sum(self._share_ns - self._journal.load_ns[i] for i in self._unfinished()) / 1e9
        text = f"{self._work.subject(self._asked[index][0])}: {step}"
        self._work.progress(text, left_s, 1 - left_s / self._plan.duration_s)


def _unprepared(request: ModelRequest, batch: int) -> Strand:
    return Strand(
        model=unprepared_model(request),
        backend=describe_backend(request.backend, None, None, False),
        batch=batch or 1,
        rate_hz=request.rate_hz,
    )


def _describe(lap: Interval, batch: int) -> str:
    qps = batch * sum(lap.histogram.counts) / lap.load_ns * 1e9
    words = [f"{qps:{'.3g' if qps < 100 else ',.0f'}} items/s"]
    words.append(f"P50 {percentile_ns(lap.histogram, 50) / 1e6:.3g} ms")
    if lap.metered_ns:
        words.append(f"{lap.joules / lap.metered_ns * 1e9:.3g} W")
    if heat := [one[2] for name, one in lap.sensors.items() if name.startswith("temperature:")]:
        words.append(f"{max(heat):.0f} C")
    return ", ".join(words)
