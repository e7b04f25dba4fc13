"""Compute a report's figures again from its evidence, and list those that differ.

This shows that a report is self-consistent, not that it is authentic.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from accelbench.measure import energy, figures, pacing
from accelbench.measure.conclude import catalogue_reference, conclude, official_entry
from accelbench.measure.histogram import fills, is_sound
from accelbench.report import (
    Evidence,
    Measurement,
    PowerTrace,
    Report,
    Result,
    Window,
)
from accelbench.soak_report import SoakReport
from accelbench.verification.discrepancy import Discrepancy, differences
from accelbench.verification.soaks import verify_soak


def verify(report: Report) -> list[Discrepancy]:
    if isinstance(report, SoakReport):
        return verify_soak(report)
    if not report.results:
        return [Discrepancy("results", "is empty")]
    found = []
    for index, result in enumerate(report.results):
        try:
            for key, problem in _verify_result(result):
                found.append(Discrepancy(f"results[{index}].{key}", problem))
        except ArithmeticError:
            found.append(Discrepancy(f"results[{index}]", "has values too extreme to compute with"))
    return found


def _verify_result(result: Result) -> Iterator[Discrepancy]:
    yield from _plan(result)
    if result.idle and not _traces(result.idle.trace, [result.idle.window]):
        yield Discrepancy("idle", "its readings do not cover its window")
        return
    rebuilt: dict[str, Any] = {"batches": [], "repeats": []}
    sound = True
    for group, runs in rebuilt.items():
        for index, run in enumerate(getattr(result, group)):
            faults = list(_soundness(run, result))
            yield from (Discrepancy(f"{group}[{index}].{key}", why) for key, why in faults)
            sound &= not faults
            runs.append(run if faults else _rebuild(run, result))
    if not sound:
        return
    entry = official_entry(result.model)
    reference = result.reference
    if reference and reference.origin == "catalogue":
        reference = catalogue_reference(entry) if entry else None
    if result.model.weights != "own" and entry is None:
        yield Discrepancy("model.sha256", "is not that of the official model of this name")
        return
    rebuilt["model"] = entry.model if entry else replace(result.model, prefill_tokens=None)
    if entry and result.disclosure.operators_in_model is not None and not _was_rewritten(result):
        rebuilt["disclosure"] = replace(result.disclosure, operators_in_model=entry.operators)
    expected = conclude(replace(result, reference=reference, **rebuilt))
    if len(result.unofficial_reasons) != len(expected.unofficial_reasons):
        yield Discrepancy("unofficial_reasons", f"should be {expected.unofficial_reasons}")
    yield from differences(msgspec.to_builtins(result), msgspec.to_builtins(expected), "")


def _was_rewritten(result: Result) -> bool:
    """Then the backend was given another graph, and the operators counted are that one's."""
    told = result.disclosure
    first = told.steps[0] if told.steps else None
    return (
        first is not None
        and first.source_sha256 == result.model.sha256
        and (first.tool == "bench prune" or first.options.get("to", "") == told.precision_asked)
    )


def _plan(result: Result) -> Iterator[Discrepancy]:
    """Nothing was left out, added or counted twice."""
    planned = result.method.batches
    if len(result.batches) != len(planned):
        yield Discrepancy("batches", f"has {len(result.batches)}, but {len(planned)} were planned")
    for index, (run, batch) in enumerate(zip(result.batches, planned, strict=False)):
        if run.batch != batch:
            yield Discrepancy(f"batches[{index}].batch", f"is {run.batch}, but {batch} was planned")
    if len(result.repeats) not in (0, result.method.repeats):
        yield Discrepancy(
            "repeats", f"has {len(result.repeats)}, but {result.method.repeats} were planned"
        )
    for index, run in enumerate(result.repeats):
        if run.batch != result.operating_point:
            yield Discrepancy(f"repeats[{index}].batch", "is not the operating_point")
    windows = [window for run in (*result.batches, *result.repeats) for window in run.windows]
    if any(early.end_ns > late.start_ns for early, late in itertools.pairwise(windows)):
        yield Discrepancy("windows", "overlap, or are out of order, by start_ns and end_ns")


def _soundness(run: Measurement, result: Result) -> Iterator[Discrepancy]:
    """Whether the evidence agrees with itself well enough to compute from."""
    if run.evidence is None:
        if run.status != "skipped":
            yield Discrepancy("status", f"is {run.status}, but there is no evidence")
        elif run.reason is None:
            yield Discrepancy("reason", "is missing")
        return
    timing = run.evidence.timing
    if timing.histogram.width != 1 or not is_sound(timing.histogram):
        yield Discrepancy("evidence.timing.histogram", "does not add up")
        return
    if timing.timer_gaps and not is_sound(timing.timer_gaps):
        yield Discrepancy("evidence.timing.timer_gaps", "does not add up")
    yield from _windows(run, run.evidence, result)
    for key in figures.null_figures(run):
        if not run.null_reasons.get(key):
            yield Discrepancy(key, "is null, with no reason")
    if not 0 <= timing.stamp_bytes < timing.peak_rss_bytes or timing.loaded_ns <= 0:
        yield Discrepancy("evidence.timing", "has impossible values")
    if not all(0 < len(one.values) == len(one.t_ns) for one in run.evidence.sensors):
        yield Discrepancy("evidence.sensors", "has a series with no readings, or not one time each")


def _windows(run: Measurement, evidence: Evidence, result: Result) -> Iterator[Discrepancy]:
    histogram, items = evidence.timing.histogram, evidence.timing.items
    calls = sum(histogram.counts)
    if (claimed := sum(window.iterations for window in run.windows)) != calls:
        yield Discrepancy("windows.iterations", f"is {claimed}, but the histogram has {calls}")
    span_ns = sum(window.end_ns - window.start_ns for window in run.windows)
    lateness = evidence.timing.lateness
    if (lateness.rate_hz if lateness else None) != result.method.rate_hz:
        yield Discrepancy("paced.rate_hz", "is not the method's rate_hz")
    elif lateness and not pacing.agrees(lateness, histogram):
        yield Discrepancy("evidence.timing.lateness", "does not add up")
    if not fills(histogram, span_ns, result.backend, is_paced=bool(lateness)):
        yield Discrepancy(
            "windows",
            f"start_ns to end_ns is {span_ns} ns, but the calls took {histogram.total_ns}",
        )
    if run.batch < 1 or run.batch * calls != items:
        yield Discrepancy("batch", f"is {run.batch}, but {calls} calls did {items} items")
    if span_ns < result.method.min_seconds * 1e9 or calls < result.method.min_calls:
        yield Discrepancy("windows", "fall short of the method's min_seconds or min_calls")
    if evidence.power and not _traces(evidence.power, run.windows):
        yield Discrepancy("evidence.power", "does not cover the windows")


def _traces(trace: PowerTrace, windows: Sequence[Window]) -> bool:
    return (
        len(trace.per_window) == len(windows)
        and all(map(energy.covers, trace.per_window, windows))
        and 0 < energy.total_joules(trace, windows) < math.inf
    )


def _rebuild(run: Measurement, result: Result) -> Measurement:
    if run.evidence is None:
        return Measurement(batch=run.batch, status="skipped", reason=run.reason)
    return figures.summarise(run.batch, run.windows, run.evidence, result.idle, run.null_reasons)
