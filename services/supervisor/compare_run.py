"""One comparison from start to end: pair after pair, until the rule says stop."""

from __future__ import annotations

import time

from msgspec.structs import replace

from accelbench.comparing import stopping
from accelbench.comparison import ROLES, Comparison, Evidence, Pair
from accelbench.errors import InputError
from accelbench.job import ModelRequest
from accelbench.report import Report

from . import workers
from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .compare_match import Match
from .compare_side import Player, Side, SideFailedError
from .compare_windows import Windows
from .store import Parts, unpack
from .trial import Trial

PARTS = _SETUP, _PAIRS = "comparison", "pair"


def assemble(header: Report, parts: Parts) -> Comparison | None:
    if _SETUP not in parts:
        return None
    from accelbench.comparing.conclude import conclude

    pairs = [unpack(data, Pair) for _, data in sorted(parts[_PAIRS].items())]
    return conclude(header, replace(unpack(parts[_SETUP][0], Evidence), pairs=pairs))


class CompareRun:
    def __init__(self, work: Assignment) -> None:
        assert work.job.compare is not None
        self._work, self._plan = work, work.job.compare
        self._onlookers = work.onlookers()

    async def run(self) -> None:
        try:
            await self._onlookers.spawn()
            sides = [await self._prepare(*one) for one in enumerate(self._work.job.models)]
            batch = _common_batch(sides, self._plan.batch)
            for side in sides:
                if side.trial.comes_first and (reason := await side.trial.clear(batch)):
                    raise JobFailedError(f"the {side.role} cannot be measured: {reason.detail}")
            await self._compare(sides[0], sides[1], batch)
        except SideFailedError as error:
            raise JobFailedError(str(error)) from None
        finally:
            await self._onlookers.end()

    async def _prepare(self, index: int, request: ModelRequest) -> Side:
        try:
            prepared = await workers.prepare_model(self._work, request, index)
        except ChildFailedError as error:
            raise JobFailedError(f"the {ROLES[index]} could not be prepared: {error}") from None
        return Side(ROLES[index], request, prepared, Trial(self._work, request, prepared))

    async def _compare(self, baseline: Side, candidate: Side, batch: int) -> None:
        match = Match(self._work, baseline, candidate, batch)
        windows = Windows(self._work, self._onlookers, batch)
        await windows.plan([baseline, candidate], self._plan.budget_s)
        deadline = time.monotonic() + self._plan.budget_s
        pairs: list[Pair] = []
        while True:
            left_s = max(1.0, deadline - time.monotonic())
            self._work.progress(f"comparing: pair {len(pairs) + 1}", left_s)
            began, windows_s = time.monotonic(), windows.spent_s
            finish = windows.close if len(pairs) < windows.pairs else Player.end
            pairs.append(await match.pair(finish))
            next_s = time.monotonic() - began
            if len(pairs) >= windows.pairs:
                next_s -= windows.spent_s - windows_s
            if len(pairs) == 1:
                pairs[0] = replace(
                    pairs[0],
                    baseline=await windows.checked(baseline, pairs[0].baseline),
                    candidate=await windows.checked(candidate, pairs[0].candidate),
                )
                agreed = await windows.agreement(baseline, candidate)
                for side in (baseline, candidate):
                    if not side.trial.was_made:
                        await side.trial.profile(batch)
            evidence = Evidence(
                plan=self._plan,
                batch=batch,
                cpus=match.cpus,
                slice_ms=1000 * match.slice_s,
                baseline=baseline.contender,
                candidate=candidate.contender,
                agreement=agreed.deviation,
                why_no_agreement=agreed.why_not,
                why_apart=match.why_apart,
                pairs=pairs,
            )
            ended = stopping.why_stop(evidence, has_time=time.monotonic() + next_s <= deadline)
            await self._keep(replace(evidence, ended=ended))
            if ended:
                return

    async def _keep(self, evidence: Evidence) -> None:
        store, job = self._work.store, self._work.id
        store.put(job, _PAIRS, len(evidence.pairs), evidence.pairs[-1])
        store.put(job, _SETUP, 0, replace(evidence, pairs=[]))
        # Between pairs, and synced, or the kernel would write it back during one.
        await self._work.flush(sync=True)


def _common_batch(sides: list[Side], asked: int | None) -> int:
    fixed = [set(side.prepared.batches) for side in sides if side.prepared.batches]
    batch = asked or (min(set.intersection(*fixed) or fixed[0]) if fixed else 1)
    for side in sides:
        if reason := side.prepared.why_not_at(batch):
            raise InputError(
                f"The {side.role} cannot run at batch {batch}: {reason.detail}. "
                "Compare them at a batch that both take."
            )
    return batch
