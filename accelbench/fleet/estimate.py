"""How long a plan takes if every call is quick. Nothing is asked of the boards."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence

from accelbench.fleet.job import FleetJob
from accelbench.job import ModelRequest
from accelbench.measure import rules
from accelbench.zoo import catalogue

# On a desktop's core: preparing a small model, and starting, warming and checking one process.
_EACH_JOB_S, _EACH_PROCESS_S = 3.0, 1.3


def job_seconds(request: ModelRequest) -> float:
    entry = catalogue.requested(request)
    # A user's own model takes its tier from its first measurement, so the middle one is assumed.
    swept = rules.tier_named(entry.tier if entry else "Mid").batches
    batches = len(request.batches or ((1,) if request.rate_hz else swept))
    window_s = max(
        request.min_seconds, request.min_calls / request.rate_hz if request.rate_hz else 0
    )
    return _EACH_JOB_S + (batches + request.repeats) * (_EACH_PROCESS_S + window_s)


def plan_seconds(jobs: Sequence[FleetJob], pools: Mapping[str, Sequence[str]]) -> float:
    """Each board does its own jobs, and then its pool's go to whichever is free first."""
    busy_s: dict[str, float] = {}
    for job in (one for one in jobs if one.target not in pools):
        busy_s[job.target] = busy_s.get(job.target, 0) + job.work.seconds
    free_at = {pool: sorted(busy_s.get(one, 0) for one in boards) for pool, boards in pools.items()}
    for job in (one for one in jobs if one.target in pools):
        heapq.heapreplace(free_at[job.target], free_at[job.target][0] + job.work.seconds)
    return max([*busy_s.values(), *map(max, free_at.values())], default=0)
