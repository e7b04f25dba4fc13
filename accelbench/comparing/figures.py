"""What a live comparison and one of saved runs both make of their sides' measurements."""

from __future__ import annotations

import itertools
import math
import operator
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from accelbench.comparing.intervals import Estimate
from accelbench.comparison import FORMAT, ROLES, Change, Difference, Side, Verdict
from accelbench.measure import histogram, rules
from accelbench.ranking.setup import uncut_lines
from accelbench.ranking.words import plain
from accelbench.report import (
    Backend,
    Header,
    Histogram,
    Measurement,
    Model,
    NullReasons,
    Report,
    Result,
)

Runs = Sequence[Measurement]
Estimator = Callable[[Sequence[float], Sequence[float]], Estimate]

NOT_RUN = "it ended before that was measured"
_LONGEST_VALUE, _LEAD = 200, 20


class Costs(NamedTuple):
    memory: Change | None
    energy: Change | None
    null_reasons: NullReasons


def header_fields(header: Header) -> dict[str, Any]:
    return {name: getattr(header, name) for name in Header.__struct_fields__} | {"format": FORMAT}


def side(model: Model, backend: Backend, calls: Sequence[Histogram], runs: Runs) -> Side:
    """`calls` are each process's. `runs` give the memory, the energy and the check."""
    values = {
        "p50_ms": [histogram.latency_ms(one).p50 for one in calls] or NOT_RUN,
        "p99_ms": _p99_ms(calls),
        "memory_mb": _memory_mb(runs),
        "joules_per_item": _joules(runs),
    }
    medians = {k: None if isinstance(v, str) else statistics.median(v) for k, v in values.items()}
    reasons = {key: why for key, why in values.items() if isinstance(why, str)}
    check = min((run.check for run in runs if run.check), key=lambda c: c.passed, default=None)
    if check is None:
        reasons["check"] = runs[0].null_reasons.get("check", "") if runs else NOT_RUN
    return Side(
        model=model.name,
        sha256=model.sha256,
        backend=backend.label,
        processes=len(calls),
        p50_ms=medians["p50_ms"],
        p99_ms=medians["p99_ms"],
        memory_mb=medians["memory_mb"],
        joules_per_item=medians["joules_per_item"],
        check=check,
        null_reasons=reasons,
    )


def costs(runs: Sequence[Runs], estimate: Estimator) -> Costs:
    """Each sequence has the baseline's, then the candidate's."""
    sources = {(run.power.source, run.power.scope) for side in runs for run in side if run.power}
    found = {
        "memory": _change(list(map(_memory_mb, runs)), estimate),
        "energy": _change(list(map(_joules, runs)), estimate),
    }
    if len(sources) > 1:
        named = " and ".join(f"{source} ({scope})" for source, scope in sorted(sources))
        found["energy"] = f"the watts are of different things: {named}"
    memory, energy = (None if isinstance(one, str) else one for one in found.values())
    return Costs(memory, energy, {key: why for key, why in found.items() if isinstance(why, str)})


def differences(
    baseline: tuple[Report, Result], candidate: tuple[Report, Result]
) -> list[Difference]:
    first, second = (
        uncut_lines(report, result)
        | {"warm-up calls": str(result.method.warmup), "sensors under": report.device.sysroot}
        for report, result in (baseline, candidate)
    )
    return [
        _difference(name, first.get(name), second.get(name))
        for name in first | second
        if first.get(name) != second.get(name)
    ]


def _difference(name: str, first: str | None, second: str | None) -> Difference:
    """Long values are shown from just before they part."""
    if first and second and max(len(first), len(second)) > _LONGEST_VALUE:
        shared = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, first, second)))
        if (start := shared - _LEAD) > 0:
            first, second = f"...{first[start:]}", f"...{second[start:]}"
    baseline, candidate = (one and plain(one, _LONGEST_VALUE) for one in (first, second))
    return Difference(name=plain(name.rstrip(":"), 60), baseline=baseline, candidate=candidate)


def wrong_outputs(sides: Sequence[Side]) -> str | None:
    for role, one in zip(ROLES, sides, strict=True):
        if one.check and not one.check.passed:
            return f"The {role}'s answers are wrong, so nothing is judged: {one.check.detail}."
    return None


def explained(verdict: Verdict, threshold_percent: float) -> str:
    threshold = f"the threshold of {threshold_percent:g}%"
    return {
        "slower": f"The candidate is slower by more than {threshold}.",
        "faster": f"The candidate is faster by more than {threshold}.",
        "same": f"Any change is within {threshold}.",
        "inconclusive": f"The change may be within {threshold}, or beyond it.",
    }[verdict]


def _change(sides: Sequence[list[float] | str], estimate: Estimator) -> Change | str:
    baseline, candidate = sides
    if isinstance(baseline, str):
        return baseline if baseline == candidate else f"the baseline has none: {baseline}"
    if isinstance(candidate, str):
        return f"the candidate has none: {candidate}"
    return estimate(baseline, candidate).as_change()


def _p99_ms(calls: Sequence[Histogram]) -> list[float] | str:
    """Of all the processes' calls together, since one process seldom has enough."""
    if not calls:
        return NOT_RUN
    merged = histogram.merge(calls, math.lcm(*(one.width for one in calls)))
    count, needed = sum(merged.counts), rules.calls_needed(99)
    if count < needed:
        return f"it takes {needed} calls, and there were {count}"
    return [histogram.latency_ms(merged).p99]


def _memory_mb(runs: Runs) -> list[float] | str:
    """Or why there is none."""
    found = []
    for run in runs:
        if not run.rss_mb:
            return run.null_reasons.get("rss_mb", NOT_RUN)
        found.append(run.rss_mb + (run.vram_mb or 0))
    return found or NOT_RUN


def _joules(runs: Runs) -> list[float] | str:
    found = []
    for run in runs:
        if not (run.power and run.power.joules_per_item > 0):
            return run.null_reasons.get("power", "the sensor read no watts")
        found.append(run.power.joules_per_item)
    return found or NOT_RUN


def memory_notes(backends: Sequence[Backend], runs: Sequence[Runs]) -> list[str]:
    return [
        f"The {role}'s memory is a lower bound: what its {backend.chip} holds could not be read."
        for role, backend, own in zip(ROLES, backends, runs, strict=True)
        if backend.chip != "cpu" and any(run.rss_mb and run.vram_mb is None for run in own)
    ]
