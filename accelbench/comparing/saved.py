"""A comparison of two saved runs. They met different machines, whatever their set-ups say."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from accelbench.analysis.advice import advise
from accelbench.comparing import figures, intervals, stopping
from accelbench.comparison import Comparison, Side
from accelbench.errors import InputError, one_line
from accelbench.report import Header, Measurement, Report, Result

DRIFT = (
    "The runs were made at different times, so drift between them (heat, other work, clocks) "
    "cannot be ruled out, and the interval does not cover it. To be sure, compare the models."
)
_ONE_PROCESS = "each run has only one process at this batch"
# The warnings of a run that bear on its latency.
_DISTURBED = ("throttled", "under_voltage", "not_cooled", "busy_machine", "overloaded")


class Run(NamedTuple):
    file: str
    report: Report
    result: Result

    def at(self, batch: int) -> list[Measurement]:
        """Without the sweep's window if it can, since that was picked for being good."""
        repeats, sweep = (
            [run for run in runs if run.batch == batch and run.latency_ms]
            for runs in (self.result.repeats, self.result.batches)
        )
        wrong = [run for run in (*repeats, *sweep) if run.status == "wrong_output"]
        return wrong or (repeats if len(repeats) > 1 else repeats + sweep)


def compare(
    header: Header, baseline: Run, candidate: Run, threshold_percent: float, batch: int | None
) -> Comparison:
    both = (baseline, candidate)
    batch = _common_batch(both, batch)
    runs = [one.at(batch) for one in both]
    sides = list(map(_side, both, runs))
    estimate = functools.partial(intervals.unpaired, alpha=stopping.ALPHA)
    first, second = ([run.latency_ms.p50 for run in own if run.latency_ms] for own in runs)
    step = max(
        stopping.resolution(one.result.disclosure, max(1, 1e6 * min(p50s)))
        for one, p50s in zip(both, (first, second), strict=True)
    )
    change = estimate(first, second).at_least(step).as_change()
    costs = figures.costs(runs, estimate)
    reasons = costs.null_reasons | {
        "outputs_agree": "a report holds no outputs",
        **dict.fromkeys(("pairs", "evidence"), "they are two saved runs"),
    }
    objection = figures.wrong_outputs(sides)
    if change.interval_percent is None:
        reasons["interval_percent"] = _ONE_PROCESS
        objection = objection or f"There is no interval: {_ONE_PROCESS}. Run with --repeats 5."
    judged = intervals.verdict(change.interval_percent, threshold_percent)
    verdict = "inconclusive" if objection else judged
    return Comparison(
        **figures.header_fields(header),
        verdict=verdict,
        change_percent=change.change_percent,
        interval_percent=change.interval_percent,
        threshold_percent=threshold_percent,
        reason=objection or figures.explained(verdict, threshold_percent),
        method="reports",
        batch=batch,
        pairs=None,
        baseline=sides[0],
        candidate=sides[1],
        memory=costs.memory,
        energy=costs.energy,
        outputs_agree=None,
        differences=figures.differences(*((one.report, one.result) for one in both)),
        notes=[
            DRIFT,
            *_notes(both, batch),
            *figures.memory_notes([one.result.backend for one in both], runs),
        ],
        null_reasons=reasons,
        evidence=None,
    )


def _side(run: Run, measurements: figures.Runs) -> Side:
    calls = [one.evidence.timing.histogram for one in measurements if one.evidence]
    found = figures.side(run.result.model, run.result.backend, calls, measurements)
    return replace(found, report=run.file)


def _common_batch(both: Sequence[Run], asked: int | None) -> int:
    """The one with the most processes, and of equals the baseline's operating point."""
    measured = [{run.batch for run in one.result.batches if run.latency_ms} for one in both]
    shared = measured[0] & measured[1]
    if not shared or (asked and asked not in shared):
        each = " and ".join(
            f"{one_line(one.file, 200)} has {','.join(map(str, sorted(own))) or 'none'}"
            for one, own in zip(both, measured, strict=True)
        )
        what = f"did not both measure batch {asked}" if asked else "measured no batch in common"
        raise InputError(f"The runs {what}: {each}. Compare runs that share a batch.")

    def merit(batch: int) -> tuple[list[int], bool, int]:
        counts = sorted(len(one.at(batch)) for one in both)
        return counts, batch == both[0].result.operating_point, -batch

    return asked or max(shared, key=merit)


def _notes(both: Sequence[Run], batch: int) -> Iterator[str]:
    first, second = (one.result.operating_point for one in both)
    if first != second and first and second:
        yield f"Their operating points are batches {first} and {second}; both are taken at {batch}."
    counts = [len(one.at(batch)) for one in both]
    if min(counts) == 1 < max(counts):
        yield (
            f"{both[counts.index(1)].file} has one process at this batch, so the interval assumes "
            "that it varies as the other run does."
        )
    for one in both:
        yield from (f"{one.file}: {one_line(doubt, 400)}" for doubt in _doubts(one, batch))


def _doubts(run: Run, batch: int) -> Iterator[str]:
    result = run.result
    yield from (advice.message for advice in advise(result) if advice.code in _DISTURBED)
    if run.report.interrupted:
        yield f"The run ended early: {run.report.interrupted}."
    every = (*result.batches, *result.repeats)
    if wrong := sorted({one.batch for one in every if one.status == "wrong_output"} - {batch}):
        yield f"The answers were wrong at batch {', '.join(map(str, wrong))}."
    failed = {one.batch: one.reason for one in reversed(every) if one.reason}
    for size, reason in sorted(failed.items()):
        if size == batch or reason.kind == "crash":
            yield f"A process at batch {size} gave no figures: {reason.detail}."
