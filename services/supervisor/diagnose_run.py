"""One diagnosis from start to end: the check, the window, the profile, then counter-trials."""

from __future__ import annotations

import time
from typing import Any

from msgspec.structs import replace

from accelbench import messages as m
from accelbench.diagnosis import conclude, trials
from accelbench.diagnosis_evidence import Case, Change, Observation
from accelbench.diagnosis_report import Diagnosis
from accelbench.errors import InputError
from accelbench.host import cpus
from accelbench.measure import histogram
from accelbench.report import Report, Window

from . import workers
from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .compare_side import Side
from .diagnose_trials import check, conditions, counter_trial
from .store import Parts, unpack
from .trial import Trial

PARTS = (_CASE,) = ("case",)

_TRIALS_BUDGET_S = 180.0  # None begins after this long.


def assemble(header: Report, parts: Parts) -> Diagnosis | None:
    return conclude.conclude(header, unpack(parts[_CASE][0], Case)) if _CASE in parts else None


class DiagnoseRun:
    def __init__(self, work: Assignment) -> None:
        assert work.job.diagnose is not None
        self._work, self._plan, (self._request,) = work, work.job.diagnose, work.job.models
        self._onlookers = work.onlookers()

    async def run(self) -> None:
        try:
            await self._onlookers.spawn()
            await self._prepare()
            await self._check()
            if self._case.check is None or self._case.check.passed:
                await self._profile(await self._observe())
                await self._try_changes()
        finally:
            await self._onlookers.end()

    async def _prepare(self) -> None:
        work, request = self._work, self._request
        prepared = await workers.prepare_model(work, request, 0)
        batch = self._plan.batch or prepared.first_batch
        if reason := prepared.why_not_at(batch):
            raise InputError(
                f"{request.name} cannot run at batch {batch}: {reason.detail}. "
                "Give --batches one that it takes."
            )
        self._side = Side("baseline", request, prepared, trial := Trial(work, request, prepared))
        if trial.comes_first and (reason := await trial.clear(batch)):
            raise JobFailedError(f"it cannot be measured: {reason.detail}")
        self._case = Case(
            model=prepared.model,
            backend=trial.backend,
            disclosure=trial.disclosure,
            batch=batch,
            usable_threads=cpus.default_threads(cpus.allowed_cpus()),
        )

    async def _check(self) -> None:
        self._step("checking the outputs")
        checked = await check(self._work, self._side, self._case.batch)
        if isinstance(checked, str):
            await self._keep(null_reasons={"check": checked})
        else:
            await self._keep(check=checked)

    async def _observe(self) -> Observation:
        side, onlookers, request = self._side, self._onlookers, self._request
        await onlookers.begin_model(side.trial.backend.chip)
        task = m.Observe(
            prepared=side.prepared,
            batch=self._case.batch,
            warmup=request.warmup,
            min_calls=request.min_calls,
            plan=self._plan,
        )
        seen = await workers.observe(
            self._work.run_dir, request.limits, task, onlookers, self._hear
        )
        side.trial.learn(seen.measured)
        slices, unread = seen.observation.slices, onlookers.unread
        window = Window(start_ns=slices[0].start_ns, end_ns=slices[-1].end_ns, iterations=0)
        read = await onlookers.ask(m.AskReadings(window=window), m.ReadingsOf)
        if problem := onlookers.monitor_problem():
            unread["monitor"] = problem
        await self._keep(
            conditions=conditions(side, self._case.batch, seen.cpus),
            observation=seen.observation,
            channels=onlookers.model_channels,
            series=read.series,
            unread=unread | read.faults,
        )
        return seen.observation

    async def _profile(self, observed: Observation) -> None:
        side, case = self._side, self._case
        assert case.conditions is not None
        if not side.trial.was_made:
            self._step("profiling")
            await side.trial.profile(case.batch)
        call_ms = histogram.percentile_ns(observed.stages["submit_and_wait"].histogram, 50) / 1e6
        # Threads that queue behind one another would hide the device's roofs.
        runtime, threads = side.prepared.runtime, min(case.backend.threads, case.usable_threads)
        if threads < case.backend.threads:
            runtime = replace(runtime, backend=replace(runtime.backend, threads=threads))
        work, request, prepared = self._work, side.request, replace(side.prepared, runtime=runtime)
        now = conditions(side, case.batch, cpus.allowed_cpus())
        try:
            if unlike := trials.unlike(case.conditions, now):
                raise ChildFailedError("unsupported", f"of the window and the profile, {unlike}")
            task = m.StudyOperators(
                prepared=prepared,
                batch=case.batch,
                plan=await workers.count_operators(work, request, prepared, case.batch),
                measured_ms=call_ms,
                findings=side.trial.findings,
                vendor=self._plan.vendor,
            )
            await self._keep(operators=await workers.study_operators(work, request, task))
        except ChildFailedError as error:
            await self._keep(null_reasons=case.null_reasons | {"operators": str(error)})

    async def _try_changes(self) -> None:
        choice = self._side.prepared.runtime.backend
        deadline = time.monotonic() + _TRIALS_BUDGET_S
        for change in list(trials.suspects(self._case, choice)):
            await self._try(change, deadline, is_remedy=False)
        first = conclude.strongest(self._case)
        if first and (remedy := trials.remedy(self._case, choice, first)):
            await self._try(remedy, deadline, is_remedy=True)

    async def _try(self, change: Change, deadline: float, *, is_remedy: bool) -> None:
        case = self._case
        if time.monotonic() > deadline:
            tried = trials.void(change, f"the other trials had taken {_TRIALS_BUDGET_S:g} s")
        else:
            tried = await counter_trial(
                self._work, self._side, change, case.batch, len(case.trials)
            )
        await self._keep(trials=[*case.trials, replace(tried, is_remedy=is_remedy)])

    async def _keep(self, **learnt: Any) -> None:
        trial = self._side.trial
        self._case = replace(
            self._case, backend=trial.backend, disclosure=trial.disclosure, **learnt
        )
        self._work.store.put(self._work.id, _CASE, 0, self._case)
        # Between measurements, and synced, or the kernel would write it back during one.
        await self._work.flush(sync=True)

    async def _hear(self, message: m.Message) -> None:
        if isinstance(message, m.Notice):
            self._work.notice(message.text)
        elif isinstance(message, m.Step):
            self._step(message.name)

    def _step(self, step: str) -> None:
        self._work.progress(f"{self._request.name}: {step}")
