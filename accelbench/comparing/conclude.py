"""From the pairs of a live comparison to its figures and its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from accelbench.comparing import figures, intervals, stopping
from accelbench.comparison import Comparison, Contender, Evidence
from accelbench.measure.figures import check_of
from accelbench.report import Header, Method, Report, Result

_BUSY_CORES = 0.3
_CUT_SHORT = "It was cut short, and a verdict holds its error rate only at a planned end."


def conclude(header: Header, evidence: Evidence) -> Comparison:
    contenders, threshold = (evidence.baseline, evidence.candidate), evidence.plan.threshold_percent
    turns = [[pair.sides[index] for pair in evidence.pairs] for index in (0, 1)]
    windows = [[one.window for one in own if one.window] for own in turns]
    sides = [
        figures.side(who.model, who.backend, [one.histogram for one in own], runs)
        for who, own, runs in zip(contenders, turns, windows, strict=True)
    ]
    costs = figures.costs(windows, _paired)
    reasons = dict(costs.null_reasons)
    change = stopping.latency_change(evidence) if evidence.pairs else None
    interval = change.interval_percent if change else None
    if change is None:
        reasons["change_percent"] = figures.NOT_RUN
    if interval is None:
        reasons["interval_percent"] = "it takes two pairs"
    if evidence.agreement is None:
        reasons["outputs_agree"] = evidence.why_no_agreement or figures.NOT_RUN
    objection = figures.wrong_outputs(sides) or (None if evidence.ended else _CUT_SHORT)
    verdict = "inconclusive" if objection else intervals.verdict(interval, threshold)
    remedy = " Raise --budget or --threshold, or quieten the machine." * (verdict == "inconclusive")
    common = figures.header_fields(header)
    report = Report(**common, results=[])
    return Comparison(
        **common,
        verdict=verdict,
        change_percent=change.change_percent if change else None,
        interval_percent=interval,
        threshold_percent=threshold,
        reason=objection or figures.explained(verdict, threshold) + remedy,
        method="processes" if evidence.why_apart else "slices",
        batch=evidence.batch,
        pairs=len(evidence.pairs),
        baseline=sides[0],
        candidate=sides[1],
        memory=costs.memory,
        energy=costs.energy,
        outputs_agree=evidence.agreement.passed if evidence.agreement else None,
        differences=figures.differences(*((report, _as_result(who)) for who in contenders)),
        notes=[
            *_notes(evidence, windows),
            *figures.memory_notes([who.backend for who in contenders], windows),
        ],
        null_reasons=reasons,
        evidence=evidence,
    )


def _paired(baseline: Sequence[float], candidate: Sequence[float]) -> intervals.Estimate:
    logs = [math.log(second / first) for first, second in zip(baseline, candidate, strict=True)]
    return intervals.paired(logs, stopping.ALPHA)


def _as_result(contender: Contender) -> Result:
    """For its set-up. The method is the same on both sides."""
    method = Method(batches=[], warmup=0, min_seconds=0, min_calls=0, repeats=0)
    return Result(**asdict(contender), method=method)


def _notes(evidence: Evidence, windows: Sequence[figures.Runs]) -> Iterator[str]:
    if evidence.agreement and not evidence.agreement.passed:
        yield f"The answers differ: in the candidate, {check_of(evidence.agreement).detail}."
    if evidence.why_apart:
        yield (
            "The two could not be loaded together, so whole processes took turns, which cancels "
            f"less of the machine's noise: {evidence.why_apart}."
        )
    loads = [run.other_load_cores or 0 for runs in windows for run in runs]
    if loads and (usual := sorted(loads)[len(loads) // 2]) > _BUSY_CORES:
        yield (
            f"Other work kept {usual:.1f} of its cores busy. Both sides met that, but on a quiet "
            "machine the change may differ."
        )
