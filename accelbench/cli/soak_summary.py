"""What `bench soak` prints at the end, and `bench result` of a soak."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from accelbench.analysis import disclosed
from accelbench.cli import terminal
from accelbench.cli.summary import model_label
from accelbench.cli.terminal import number, text
from accelbench.report import Latency
from accelbench.soak_evidence import Strand
from accelbench.soak_report import Column, Estimate, Soak, SoakModel, SoakReport
from accelbench.wording import count, span

_STYLES = {"passed": "bold green", "failed": "bold red"}
_MOST_GAPS = 5
_BARS, _PLAIN_BARS = "▁▂▃▄▅▆▇█", "_.-~=+*#"
_SPARK_WIDTH = 36
# Smaller changes stay small, or noise would be drawn like a collapse.
_LEAST_SPARK_RANGE = 0.25


def print_soak_summary(report: SoakReport, path: Path) -> None:
    out, soak = terminal.console(), report.soak
    outcome = soak.verdict.outcome
    out.print(
        text(f"Soak {outcome}:", _STYLES.get(outcome, "bold yellow")),
        text(f"{soak.verdict.detail}."),
    )
    if report.interrupted and not soak.evidence.running:
        out.print(text(f"Interrupted: {report.interrupted}", "dim"))
    bars = _BARS if out.encoding.startswith("utf") else _PLAIN_BARS
    for strand, model in zip(soak.evidence.strands, soak.models, strict=False):
        out.print()
        out.print(text(f"{model_label(strand.model)} on {report.device.name}", "bold"))
        out.print(text(_setup(strand, model), "dim"))
        if model.latency_ms:
            rows = (*_speed(strand, model, model.latency_ms), *_state(model), *_course(model, bars))
            told = disclosed.lines(strand.disclosure) if strand.disclosure else ()
            out.print(terminal.fields(*rows, *told))
    _print_findings(out, soak)
    _print_limits(out, soak)
    _print_gaps(out, soak)
    out.print()
    for advice in soak.warnings:
        out.print(text("Warning:", "bold yellow"), text(f"{advice.message} {advice.remedy}"))
    if report.device.sysroot != "/":
        out.print(text(f"Sensors were read under {report.device.sysroot}.", "dim"))
    out.print(text(f"Report: {path}"), soft_wrap=True)


def _setup(strand: Strand, model: SoakModel) -> str:
    parts = (
        disclosed.setup(strand.backend),
        f"batch {model.batch}",
        f"{span(model.load_s)} under load" if model.calls else "not yet under load",
    )
    return ", ".join(filter(None, parts))


def _speed(strand: Strand, model: SoakModel, latency: Latency) -> Iterator[tuple[str, str]]:
    yield "Throughput", f"{number(model.qps)} items/s over {count(model.calls, 'call')}"
    if (tokens := strand.model.prefill_tokens) and model.qps:
        yield "", f"{number(model.qps * tokens)} tokens/s of prefill"
    if (slower := model.slowdown_percent) is None:
        yield "Sustained", _unknown(model, "slowdown_percent")
    else:
        change = f"{abs(slower):.1f}% {'faster' if slower < 0 else 'slower'} than the burst"
        if model.paced:
            yield "Sustained", f"calls are {change}"
        else:
            rates = number(model.sustained_qps), number(model.burst_qps)
            yield "Sustained", f"{rates[0]} items/s, {change} of {rates[1]}"
    yield "Service time" if model.paced else "Latency", _latency(model, latency)
    if paced := model.paced:
        yield "From schedule", _latency(model, paced.latency_ms)
        missed = f"{paced.missed_deadlines:,} missed ({number(paced.missed_percent)}%)"
        yield "Deadlines", f"{missed} at {paced.rate_hz:g} Hz"
    if {"p50", "p99"}.intersection(model.undersampled):
        yield "", "~ too few calls for this percentile"
    yield "Drift", _estimate(model.drift_percent, "%", 1) or _unknown(model, "drift_percent")
    if throttling := model.throttling:
        share = f"{number(throttling.time_percent)}% of the time"
        yield "Throttling", f"from {span(throttling.began_s)}, for {share}"
    else:
        yield "Throttling", model.null_reasons.get("throttling", "")


def _state(model: SoakModel) -> Iterator[tuple[str, str]]:
    if memory := model.memory:
        ends = f"{number(memory.first_mb)} MB at first, {number(memory.last_mb)} at last"
        yield "Memory", f"{ends}, {number(memory.max_mb)} at most"
    else:
        yield "Memory", _unknown(model, "memory")
    growth = _estimate(model.growth_mb_per_hour, " MB an hour", 2)
    yield "Growth", growth or _unknown(model, "growth_mb_per_hour")
    if power := model.power:
        doubt = (
            f"; uncertainty {power.uncertainty_percent:.1f}%" if power.uncertainty_percent else ""
        )
        yield "Power", f"{number(power.mean_w)} W, {number(power.joules_per_item)} J/item{doubt}"
        metered = f"{power.metered_percent:.0f}% of the time"
        yield "", f"scope {power.scope}, from {power.source}, {metered}"
    else:
        yield "Power", _unknown(model, "power")
    if hot := model.temperature:
        yield "Temperature", f"{hot.min_c:.1f} to {hot.max_c:.1f} C at {hot.channel}"
    if air := model.chamber:
        yield "Chamber", f"{air.min_c:.1f} to {air.max_c:.1f} C"
    checked = f"{model.wrong:,} wrong in {count(model.checks, 'check')}"
    yield "Outputs", checked if model.checks else "not checked"


def _course(model: SoakModel, bars: str) -> Iterator[tuple[str, str]]:
    timeline = model.timeline
    speed = ("P50 ms", timeline.p50_ms) if model.paced else ("items/s", timeline.qps)
    name = "Over time"
    for unit, column in (speed, ("C", timeline.temperature_c)):
        if drawn := _sparkline(timeline.seconds, column, bars):
            yield name, f"{drawn} {unit}"
            name = ""


def _sparkline(seconds: Sequence[float], column: Column, bars: str) -> str | None:
    """On an even time axis, though the intervals are not even. A dot is a missing reading."""
    ends = list(itertools.accumulate(seconds))
    if len(ends) < 2 or len(ends) != len(column) or ends[-1] <= 0:
        return None
    cells: Column = []
    for cell in range(_SPARK_WIDTH):
        start, end = (ends[-1] * edge / _SPARK_WIDTH for edge in (cell, cell + 1))
        inside = slice(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1)
        pairs = zip(column[inside], seconds[inside], strict=True)
        known = [(value, weight) for value, weight in pairs if value is not None and weight > 0]
        total = sum(weight for _, weight in known)
        cells.append(sum(value * weight for value, weight in known) / total if known else None)
    values = [value for value in cells if value is not None]
    if not values:
        return None
    low, high = min(values), max(values)
    extent = max(high - low, _LEAST_SPARK_RANGE * abs(high)) or 1
    top = len(bars) - 1
    drawn = (
        ("·" if bars == _BARS else "?")
        if v is None
        else bars[round(top * (1 - (high - v) / extent))]
        for v in cells
    )
    return f"{''.join(drawn)} {number(low)} to {number(high)}"


def _latency(model: SoakModel, latency: Latency) -> str:
    p50, p99 = (
        f"{'~' * (key in model.undersampled)}{number(getattr(latency, key))}"
        for key in ("p50", "p99")
    )
    return f"P50 {p50} ms, P99 {p99} ms, worst {number(latency.max)} ms"


def _estimate(trend: Estimate | None, unit: str, decimals: int) -> str | None:
    if trend is None:
        return None
    value, low, high = (
        f"{round(figure, decimals) + 0:+,.{decimals}f}"
        for figure in (trend.value, trend.low, trend.high)
    )
    return f"{value}{unit} ({low} to {high})"


def _unknown(model: SoakModel, key: str) -> str:
    return f"unknown: {model.null_reasons.get(key, 'no reason given')}"


def _label(soak: Soak, model: str | None, batch: int | None) -> str:
    """As much as it takes to tell the strands apart."""
    if model is None or len(soak.models) == 1:
        return ""
    shared = batch is not None and sum(other.name == model for other in soak.models) > 1
    return f"{model} at batch {batch}" if shared else model


def _print_section(out: Console, title: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        out.print()
        out.print(text(title, "bold"))
        out.print(terminal.fields(*rows))


def _print_findings(out: Console, soak: Soak) -> None:
    rows = []
    for finding in soak.findings:
        when = "" if finding.at_load_s is None else f"at {span(finding.at_load_s)}"
        where = ", ".join(filter(None, (_label(soak, finding.model, finding.batch), when)))
        detail = f"{where}: {finding.detail}" if where else finding.detail
        rows += [(finding.code.replace("_", " "), f"{detail}."), ("", finding.remedy)]
    _print_section(out, "Findings", rows)


def _print_limits(out: Console, soak: Soak) -> None:
    rows = []
    for check in soak.limits:
        parts = [f"{check.name} {check.limit:g}"]
        if label := _label(soak, check.model, check.batch):
            parts.append(f", {label}")
        if check.measured is not None:
            parts.append(f": measured {_beside(check.measured, check.limit)}")
        if check.passed is None:
            parts.append(f"; {check.null_reasons.get('passed', '')}")
        status = {True: "ok", False: "EXCEEDED", None: "not judged"}[check.passed]
        rows.append((status, "".join(parts)))
    _print_section(out, "Limits", rows)


def _beside(measured: float, limit: float) -> str:
    """With enough digits that it never looks equal to a limit that it is not."""
    for digits in range(4, 17):
        if (shown := float(f"{measured:.{digits}g}")) != limit:
            break
    return f"{shown:,.16g}"


def _print_gaps(out: Console, soak: Soak) -> None:
    gaps = soak.evidence.gaps
    rows: list[tuple[str, str]] = []
    for gap in gaps[:_MOST_GAPS]:
        length = "an unknown time" if gap.seconds is None else span(gap.seconds)
        where = ", ".join(
            filter(None, (_label(soak, gap.model, None), f"at {span(gap.at_load_s)}"))
        )
        rows.append((gap.kind, f"{where}, for {length}: {gap.detail}"))
    if len(gaps) > _MOST_GAPS:
        rows.append(("", f"and {len(gaps) - _MOST_GAPS:,} more in the report"))
    known_s = sum(gap.seconds or 0 for gap in gaps)
    total = f"{'at least ' * (soak.gap_s is None)}{span(known_s)} in all"
    _print_section(out, f"Gaps: {len(gaps):,}" + f", {total}" * (known_s > 0), rows)
