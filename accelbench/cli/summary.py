"""What `bench run` prints at the end."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.table import Table

from accelbench.analysis import disclosed
from accelbench.cli import side_by_side, terminal
from accelbench.cli.terminal import number, text
from accelbench.measure.conclude import headline_runs
from accelbench.measure.score import WEIGHTS
from accelbench.report import Advice, Headline, Measurement, Model, Reason, Report, Result, Spread

_REMEDY_FOR_SKIP = {
    "oom": "Free some memory, or sweep smaller --batches.",
    "timeout": "If it was slow and not hung, raise timeout_seconds in the config.",
    "crash": "Run it again; if it repeats, try other options or another backend.",
    "shape": "Choose --batches that the model accepts, or export it with a free batch.",
}


def print_summary(report: Report, path: Path) -> None:
    out = terminal.console()
    for result in report.results:
        out.print(text(f"{model_label(result.model)} on {report.device.name}", "bold"))
        out.print(text(disclosed.setup(result.backend), "dim"))
        out.print()
        out.print(_batch_table(result))
        _print_skips(out, result)
        out.print()
        out.print(terminal.fields(*_conclusions(result)))
        out.print()
    for table in _overviews(report):
        out.print(table)
        out.print()
    if side_by_side.invites_a_conclusion(report.results):
        out.print(terminal.text(side_by_side.CAUTION, "dim"))
    print_warnings_and_path(report, path, stderr=False)


def print_warnings_and_path(report: Report, path: Path, *, stderr: bool) -> None:
    out = terminal.console(stderr=stderr)
    models: dict[Advice, list[str]] = defaultdict(list)
    for result in report.results:
        for advice in result.warnings:
            models[advice].append(_subject(result, report))
    for advice, names in models.items():
        about = "" if len(names) == len(report.results) else f"{', '.join(names)}: "
        out.print(text("Warning:", "bold yellow"), text(f"{about}{advice.message} {advice.remedy}"))
    if report.device.sysroot != "/":
        out.print(text(f"Sensors were read under {report.device.sysroot}.", "dim"))
    out.print(text(f"Report: {path}"), soft_wrap=True)


def model_label(model: Model) -> str:
    return model.name + " with published weights" * (model.weights == "published")


def _has_several_backends(report: Report) -> bool:
    return len({result.backend.label for result in report.results}) > 1


def _subject(result: Result, report: Report) -> str:
    return result.model.name + f" on {result.backend.label}" * _has_several_backends(report)


def _overviews(report: Report) -> list[Table]:
    models = [list(group) for _, group in groupby(report.results, lambda one: one.model.name)]
    if any(len(results) > 1 for results in models):
        return [table for results in models for table in side_by_side.tables(results)]
    return [_overview(report)] * (len(models) > 1)


def _overview(report: Report) -> Table:
    table = terminal.table("model", "batch", "items/s", "P50 ms", "MB", "score", "official", left=1)
    for result in report.results:
        best, cells = result.headline, ["-"] * 4
        if best:
            spreads = (best.qps, best.p50_ms, best.memory_mb)
            medians = (spread.median if spread else None for spread in spreads)
            cells = [str(result.operating_point), *map(number, medians)]
        total = number(result.score.total if result.score else None)
        table.add_row(text(result.model.name), *cells, total, "yes" if result.official else "no")
    return table


def _batch_table(result: Result) -> Table:
    powered = any(run.power for run in result.batches)
    headers = ["batch", "items/s", "P50 ms", "P99 ms", "calls", "MB"]
    if result.model.prefill_tokens:
        headers.insert(2, "prefill tokens/s")
    if result.method.rate_hz:
        headers += ["P99 from due", "missed"]
    table = terminal.table(*headers, *(["W", "J/item"] if powered else []), "status")
    table.columns[-1].justify = "left"
    for run in result.batches:
        best = run.batch == result.operating_point
        cells = [f"{'* ' if best else ''}{run.batch}", *_timing_cells(run)]
        if result.model.prefill_tokens:
            cells.insert(2, number(run.prefill_tokens_per_s))
        if result.method.rate_hz:
            paced = run.paced
            cells += (
                [number(paced.latency_ms.p99), f"{paced.missed_deadlines:,}"]
                if paced
                else ["-", "-"]
            )
        if powered:
            power = run.power
            cells += [number(power.mean_w), number(power.joules_per_item)] if power else ["-", "-"]
        style = {"skipped": "dim", "wrong_output": "red"}.get(run.status, "bold" if best else "")
        table.add_row(*cells, _status(run) + _ailments(run, result), style=style)
    return table


def _timing_cells(run: Measurement) -> list[str]:
    if run.latency_ms is None:
        return ["-"] * 5
    latencies = (
        f"{'~' if key in run.undersampled else ''}{number(getattr(run.latency_ms, key))}"
        for key in ("p50", "p99")
    )
    calls = sum(window.iterations for window in run.windows)
    memory_mb = None if run.rss_mb is None else run.rss_mb + (run.vram_mb or 0)
    return [number(run.qps), *latencies, f"{calls:,}", number(memory_mb)]


def _status(run: Measurement) -> str:
    if run.reason:
        return f"skipped: {run.reason.kind}"
    return "wrong output" if run.status == "wrong_output" else "ok" if run.check else "unchecked"


def _ailments(run: Measurement, result: Result) -> str:
    starts = [window.start_ns for window in run.windows]
    kinds = {one.kind for one in result.health.symptoms if one.start_ns in starts}
    return "".join(f", {kind.replace('_', '-')}" for kind in sorted(kinds))


def _print_skips(out: Console, result: Result) -> None:
    legend = ["* operating point"] * (result.operating_point is not None)
    legend += ["~ too few calls for this percentile"] * any(r.undersampled for r in result.batches)
    if legend:
        out.print(text(f"({', '.join(legend)})", "dim"))
    skipped: dict[tuple[str, Reason], list[str]] = defaultdict(list)
    labelled = [("Batch", run.batch, run) for run in result.batches]
    labelled += [("Repeat", index, run) for index, run in enumerate(result.repeats, 1)]
    for noun, label, run in labelled:
        if run.reason and run.reason.kind != "cancelled":
            skipped[noun, run.reason].append(str(label))
    for (noun, reason), labels in skipped.items():
        why = f"{reason.detail.rstrip('.')}. {_remedy(result, reason)}"
        out.print(text(f"{noun} {', '.join(labels)} skipped: {why}"))


def _remedy(result: Result, reason: Reason) -> str:
    if reason.kind == "oom" and result.backend.version is None and result.model.sha256:
        return ""  # An official model that was refused room has its remedy in the reason.
    if reason.kind == "shape" and result.disclosure.artifacts:
        return "To measure more, give an --artifact for each batch."
    was_pruned = any(one.tool == "bench prune" for one in result.disclosure.steps)
    if reason.kind == "shape" and was_pruned and result.model.weights != "own":
        return "To measure another, prune it with that --batch, or with none."
    return _REMEDY_FOR_SKIP.get(reason.kind, "")


def _conclusions(result: Result) -> Iterator[tuple[str, str]]:
    if result.headline:
        yield from _headline(result, result.headline)
    if result.score is None:
        yield "Score", f"none: {result.null_reasons['score']}"
    else:
        parts = {name: getattr(result.score, name) for name in WEIGHTS}
        total = number(result.score.total) + (" without power" * (parts["efficiency"] is None))
        assert result.headline is not None and result.reference is not None
        yield "Score", f"{total}{_range(result.headline.relative_total, result.score.total)}"
        yield "", ", ".join(f"{name} {number(value)}" for name, value in parts.items())
        if result.reference.origin == "report":
            yield "", f"100 is {result.reference.description}"
            if result.headline.qps_per_w and parts["efficiency"] is None:
                yield "", f"no efficiency: {result.score.null_reasons['efficiency']}"
    if result.headline:
        yield from _health(result)
    yield from disclosed.lines(result.disclosure)
    yield "Official", "yes" if result.official else f"no: {'; '.join(result.unofficial_reasons)}"


def _headline(result: Result, headline: Headline) -> Iterator[tuple[str, str]]:
    repeats = [run for run in result.repeats if run.status == "ok"]
    basis = (
        f"median (range) of {len(repeats)} fresh processes"
        if len(repeats) > 1
        else "from one process, so its spread is unknown"
    )
    yield "Operating point", f"batch {result.operating_point}, {basis}"
    if headline.paced_p99_ms and headline.missed_percent:
        yield "Paced at", f"{result.method.rate_hz:g} Hz"
        yield "Latency P99", f"{_with_range(headline.paced_p99_ms, 'ms')} from when a call was due"
        yield "Missed deadlines", _missed(repeats or result.batches, result.operating_point)
        yield "Service time P50", _with_range(headline.p50_ms, "ms")
        yield "Service time P99", _with_range(headline.p99_ms, "ms")
    else:
        yield "Throughput", _with_range(headline.qps, "items/s")
        if tokens := result.model.prefill_tokens:
            rate = f"{number(headline.qps.median * tokens)} tokens/s{_range(headline.qps, tokens)}"
            yield "", f"{rate} of prefill: reading a prompt of {tokens}, not generating"
        yield "Latency P50", _with_range(headline.p50_ms, "ms")
        yield "Latency P99", _with_range(headline.p99_ms, "ms")
    if blocked := headline.blocking:
        gaps = f"P99 {number(blocked.p99_ms)} ms, longest {number(blocked.max_ms)} ms"
        yield "Main thread", f"gaps of a 20 ms timer: {gaps}"
    if headline.memory_mb:
        yield "Memory", _with_range(headline.memory_mb, "MB")
    else:
        yield "Memory", f"unknown: {headline.null_reasons['memory_mb']}"
    power = next((run.power for run in (*repeats, *result.batches) if run.power), None)
    if power and headline.mean_w and headline.joules_per_item and headline.qps_per_w:
        idle = "idle unknown" if power.idle_w is None else f"idle {number(power.idle_w)} W"
        yield "Power", f"{_with_range(headline.mean_w, 'W')}, {idle}"
        yield "", f"scope {power.scope}, from {power.source}"
        powers = [run.power for run in headline_runs(result) if run.power]
        doubts = [one.uncertainty for one in powers if one.uncertainty]
        energy = _with_range(headline.joules_per_item, "J/item")
        yield "Energy", energy + _within([one.joules_per_item for one in doubts])
        above = [one.joules_per_item_above_idle for one in powers]
        if all(above):
            middle = number(statistics.median(filter(None, above)))
            within = _within([one.joules_per_item_above_idle or 0 for one in doubts])
            yield "", f"{middle} J/item above idle{within}"


def _within(doubts: list[float]) -> str:
    """A typical measurement's, to two digits."""
    if not doubts or not (doubt := float(f"{statistics.median(doubts):.2g}")):
        return ""
    return f"; uncertainty {doubt:.{max(0, 1 - math.floor(math.log10(doubt)))}f}"


def _health(result: Result) -> Iterator[tuple[str, str]]:
    health = result.health
    answers = (
        {True: yes, False: no, None: unknown}[answer]
        for answer, yes, no, unknown in (
            (health.throttled, "throttled", "not throttled", "throttling unknown"),
            (health.under_voltage, "short of voltage", "voltage held", "voltage unknown"),
        )
    )
    settings = [f"governor {', '.join(health.governors)}"] if health.governors else []
    settings += [f"power mode {health.power_mode}"] if health.power_mode else []
    yield "Health", "; ".join((", ".join(answers), *settings))


def _missed(runs: list[Measurement], batch: int | None) -> str:
    """Of all the calls: a median over processes would hide the one that stalled."""
    scored = [run for run in runs if run.batch == batch]
    missed = sum(run.paced.missed_deadlines for run in scored if run.paced)
    calls = sum(window.iterations for run in scored for window in run.windows)
    return f"{missed:,} of {calls:,} calls ({missed / calls:.1%})"


def _with_range(spread: Spread, unit: str) -> str:
    return f"{number(spread.median)} {unit}{_range(spread)}"


def _range(spread: Spread, scale: float = 1.0) -> str:
    low, high = number(spread.min * scale), number(spread.max * scale)
    return "" if low == high else f" ({low} to {high})"
