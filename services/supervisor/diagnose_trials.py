"""A diagnosis's check of the outputs, and its short comparisons with one setting changed."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Collection

from msgspec.structs import replace

from accelbench import messages as m
from accelbench.comparing import stopping
from accelbench.diagnosis import trials
from accelbench.diagnosis_evidence import Change, Conditions, CounterTrial, Pair
from accelbench.errors import InputError
from accelbench.host import cpus
from accelbench.measure import figures, histogram
from accelbench.report import Check

from . import workers
from .assignment import Assignment
from .children import ChildFailedError
from .compare_match import Match
from .compare_side import Player, Side, SideFailedError
from .trial import Trial


def conditions(side: Side, batch: int, allowed: Collection[int]) -> Conditions:
    model = side.prepared.model
    return Conditions(
        model_sha256=model.sha256,
        shapes={one.name: one.shape for one in model.inputs},
        batch=batch,
        cpus=sorted(allowed),
        warmup=side.request.warmup,
    )


async def check(work: Assignment, side: Side, batch: int) -> Check | str:
    """Or why there can be none."""
    limits, prepared = side.request.limits, side.prepared
    measured = await workers.answer(work, limits, m.Answer(prepared=prepared, batch=batch))
    side.trial.learn(measured)
    checked = await workers.check_outputs(
        work.run_dir, limits, prepared, batch, side.trial.backend, measured
    )
    return figures.check_of(checked.deviation) if checked.deviation else checked.why_not


async def counter_trial(
    work: Assignment, baseline: Side, change: Change, batch: int, number: int
) -> CounterTrial:
    """A candidate that cannot be run costs only its own trial."""
    doing = f"{baseline.request.name}: trying {' '.join(change.flag)}"
    work.progress(doing)
    try:
        candidate = await _candidate(work, baseline, change, batch, number)
        match = Match(work, baseline, candidate, batch)
        pairs: list[Pair] = []
        while len(pairs) < trials.PAIRS and trials.is_promising(pairs):
            work.progress(f"{doing}, pair {len(pairs) + 1}")
            pairs.append(await _pair(match, batch))
        tried = CounterTrial(
            change=change, pairs=pairs, change_percent=trials.change_percent(pairs)
        )
        checked = "it showed no gain"
        if trials.gain_percent(tried):
            if isinstance(outcome := await check(work, candidate, batch), Check):
                return replace(tried, check=outcome)
            checked = outcome
    except (ChildFailedError, SideFailedError, InputError) as error:
        return trials.void(change, str(error))
    return replace(tried, null_reasons={"check": checked})


async def _candidate(
    work: Assignment, baseline: Side, change: Change, batch: int, number: int
) -> Side:
    prepared = baseline.prepared
    choice = trials.changed(prepared.runtime.backend, change)
    request = replace(baseline.request, backend=choice)
    if change.setting in ("precision", "backend") or prepared.runtime.converts:
        prepared = await workers.prepare_model(work, request, number + 1)
    else:
        prepared = replace(prepared, runtime=replace(prepared.runtime, backend=choice))
    trial = Trial(work, request, prepared)
    if trial.comes_first and (reason := await trial.clear(batch)):
        raise ChildFailedError(reason.kind, reason.detail)
    return Side("candidate", request, prepared, trial)


async def _pair(match: Match, batch: int) -> Pair:
    seen: dict[str, Conditions] = {}

    async def finish(player: Player) -> None:
        seen[player.side.role] = conditions(player.side, batch, _cpus_of(player.pid))
        await player.end()

    began_s, before_s = time.monotonic(), _others_s()
    pair = await match.pair(finish)
    after_s = _others_s()
    if unlike := trials.unlike(seen["baseline"], seen["candidate"]):
        raise ChildFailedError("unsupported", unlike)
    others = None
    if before_s is not None and after_s is not None:
        others = round(max(0, after_s - before_s) / (time.monotonic() - began_s), 3)
    baseline_ms = histogram.percentile_ns(pair.baseline.histogram, 50) / 1e6
    candidate_ms = baseline_ms * math.exp(stopping.observation(pair))
    return Pair(baseline_ms=baseline_ms, candidate_ms=candidate_ms, other_cores=others)


def _cpus_of(pid: int) -> set[int]:
    """Of all its threads, since a runtime may give each a core of its own."""
    if not hasattr(os, "sched_getaffinity"):
        return cpus.allowed_cpus()
    try:
        threads = os.listdir(f"/proc/{pid}/task")  # noqa: PTH208
        return set().union(*(os.sched_getaffinity(int(one)) for one in threads))
    except OSError as error:
        raise ChildFailedError("crash", f"its cores could not be read: {error}") from None


def _others_s() -> float | None:
    """CPU time that was neither this process's nor that of its children that have ended."""
    busy_ns = cpus.busy_ns(cpus.allowed_cpus())
    return None if busy_ns is None else busy_ns / 1e9 - sum(os.times()[:4])
