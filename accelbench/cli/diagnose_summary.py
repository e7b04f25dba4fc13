"""A diagnosis in a terminal: what was measured, then the findings, then the experiment."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding

from accelbench.cli import terminal
from accelbench.cli.terminal import number, text
from accelbench.diagnosis import trials
from accelbench.diagnosis.stages import LABELS
from accelbench.diagnosis_report import Diagnosis, Experiment, Finding, Resources
from accelbench.operator_evidence import Analysis, VendorComparison

_OPERATORS_SHOWN, _SIGNALS_SHOWN = 5, 12
_HELD = {
    True: ("The prediction held", "bold green"),
    False: ("The prediction did not hold", "bold red"),
    None: ("The prediction is undecided", "bold"),
}


def print_diagnosis(found: Diagnosis) -> None:
    console = terminal.console()
    title = f"Diagnosis of {found.model.name} on {found.device.name}, at batch {found.batch}"
    console.print(text(title, "bold"))
    console.print(terminal.fields(*_set_up(found)))
    console.print()
    if found.frame_ms is None or found.resources is None:
        why = found.null_reasons.get("frame_ms")
        console.print(text(f"Its speed was not looked into: {why}.", "bold red"))
        return
    _print_stages(console, found)
    if found.operators:
        _print_operators(console, found.operators)
    else:
        console.print(text(f"Operators were not timed: {found.null_reasons.get('operators')}."))
        console.print()
    _print_resources(console, found.resources)
    if remarks := [*_trials(found), *found.notes]:
        console.print(*map(text, remarks), sep="\n", end="\n\n")
    for rank, finding in enumerate(found.findings, 1):
        _print_finding(console, rank, finding)
    if found.experiment:
        _print_experiment(console, found.experiment)
    else:
        console.print(text("No finding: nothing that was measured shows a bottleneck.", "bold"))


def _set_up(found: Diagnosis) -> Iterator[tuple[str, str]]:
    backend, check = found.backend, found.check
    threads = f"{backend.threads} thread{'s' * (backend.threads != 1)}"
    yield "Runtime", f"{backend.label} {backend.version}, {backend.precision}, {threads}"
    cpus = f", on {len(found.conditions.cpus)} of its CPUs" if found.conditions else ""
    yield "System", found.device.system + cpus
    yield "Model", f"SHA-256 {(found.model.sha256 or 'unknown')[:12]}"
    if check is None:
        yield "Outputs", f"not checked: {found.null_reasons.get('check')}"
    else:
        yield "Outputs", "right" if check.passed else f"wrong: {check.detail}"


def _print_stages(console: Console, found: Diagnosis) -> None:
    assert found.frame_ms is not None
    table = terminal.table("stage", "P50 ms", "mean ms", "share", left=1)
    untimed: dict[str, list[str]] = {}
    for stage in found.stages:
        label = LABELS[stage.name]
        if stage.share_percent is not None:
            label += " *" * (not stage.in_call)
            table.add_row(
                label, number(stage.p50_ms), number(stage.mean_ms), f"{stage.share_percent:.0f}%"
            )
        elif not stage.name.endswith("processing"):
            untimed.setdefault(stage.null_reasons.get("mean_ms", ""), []).append(label)
    table.add_row(
        "frame", number(found.frame_ms.p50), number(found.frame_ms.mean), "", style="bold"
    )
    console.print(table)
    if any(stage.in_call is False for stage in found.stages):
        console.print(text("* Outside the latency that `bench run` gives."))
    for why, labels in untimed.items():
        console.print(text(f"Not timed apart: {' and '.join(labels)}; {why.rstrip('.')}."))
    console.print()


def _print_operators(console: Console, analysis: Analysis) -> None:
    headers = ("operator", "count", "measured ms", "roofline ms", "bound by")
    table = terminal.table(*headers, left=1)
    for one in analysis.types[:_OPERATORS_SHOWN]:
        name = text(one.operator + " (on the CPU)" * one.fell_back)
        times = map(_rounded, (one.time_ms, one.estimate_ms))
        table.add_row(name, f"{one.count:,}", *times, one.bound or "")
    times = map(_rounded, (analysis.measured_ms, analysis.estimate_ms))
    count = f"{analysis.operator_count:,}"
    table.add_row("the whole call", count, *times, analysis.bound or "", style="bold")
    console.print(table)
    for key, what in (("profiling", "operators' times"), ("estimate_ms", "roofline")):
        if why := analysis.null_reasons.get(key):
            console.print(text(f"No {what}: {why.rstrip('.')}."))
    console.print()
    if analysis.vendor:
        console.print(text("The accelerator's part, by the vendor's files", "bold"))
        console.print(terminal.fields(*_vendor(analysis.vendor)))
        console.print()


def _vendor(compared: VendorComparison) -> Iterator[tuple[str, str]]:
    for label, key, time_ms, by in (
        ("Estimated", "estimate_ms", compared.estimate_ms, ""),
        ("Measured", "measured_ms", compared.measured_ms, f", by {compared.measured_by}"),
    ):
        unknown = f"not known: {compared.null_reasons.get(key)}"
        yield label, unknown if time_ms is None else f"{number(time_ms)} ms{by}"
    for one in compared.figures:
        if one.call_ms is not None:
            yield "Whole call", f"{number(one.call_ms)} ms in {one.file}"
    yield "Not checked", "; ".join(compared.unchecked)
    if not compared.is_of_this_run:
        yield "Findings", "none use these, since this run was not of that compiled model"


def _print_resources(console: Console, resources: Resources) -> None:
    has_slow = bool(resources.stretches)
    headers = ("signal", "unit", "mean", "most", *(("when slow", "otherwise") * has_slow))
    table = terminal.table(*headers, left=2)
    shown = [one for one in resources.relations if one.max > 0]
    for one in sorted(shown, key=lambda one: not one.explains)[:_SIGNALS_SHOWN]:
        values = (one.mean, one.max, *((one.when_slow, one.otherwise) * has_slow))
        rounded = map(_rounded, values)
        table.add_row(text(one.signal), text(one.unit), *rounded, style="bold" * one.explains)
    if shown:
        console.print(table)
    count, span_s = len(resources.stretches), _span_s(resources)
    line = f"No slow stretch in {span_s:.0f} s."
    if has_slow:
        line = (
            f"{count} slow stretch{'es' * (count != 1)} in {span_s:.0f} s "
            f"cost {resources.stretches_percent:.0f}% of the time."
        )
    console.print(text(line), end="\n\n")


def _rounded(value: float | None) -> str:
    return "<0.001" if value and value < 0.001 else number(value)


def _span_s(resources: Resources) -> float:
    return sum(one.end_ns - one.start_ns for one in resources.slices) / 1e9


def _trials(found: Diagnosis) -> Iterator[str]:
    """Those that no finding or experiment tells of."""
    cited = [one.change for one in found.findings] + [found.experiment and found.experiment.change]
    for trial in (one for one in found.trials if one.change not in cited):
        if trial.change_percent is None:
            outcome = f"it does not count, since {trial.null_reasons.get('change_percent')}"
        elif trial.check and not trial.check.passed:
            outcome = f"its outputs were wrong: {trial.check.detail}"
        else:
            outcome = f"{trial.change_percent:+.0f}%"
            outcome += "" if trials.gain_percent(trial) else ", which shows no gain"
        yield f"Tried {trial.change}: {outcome.rstrip('.')}."


def _print_finding(console: Console, rank: int, finding: Finding) -> None:
    share = finding.share_percent
    stake = "share unknown" if share is None else f"{share:.0f}% of the time"
    console.print(text(f"{rank}. {finding.summary} ({finding.class_}, {stake})", "bold"))
    for figure in finding.evidence:
        console.print(Padding(text(figure.text), (0, 0, 0, 3), expand=False))
    console.print()


def _print_experiment(console: Console, proposed: Experiment) -> None:
    expected = proposed.expected_change_percent
    size = "a fall of unknown size" if expected is None else f"{expected:+.0f}%"
    rows = [
        ("Experiment", proposed.action),
        *([("Risk", f"{proposed.risk} accelbench changes nothing itself.")] * bool(proposed.risk)),
        ("Expected", f"{size} in {proposed.measure} ({proposed.basis})"),
        ("A gain is", f"{-proposed.threshold_percent:g}% or better"),
        ("Check", proposed.check),
        ("Stop", proposed.stop),
    ]
    console.print(terminal.fields(*rows))
    console.print()
    if (outcome := proposed.outcome) is None:
        lead = "To test it" if proposed.change else "Afterwards"
        console.print(text(f"{lead}: {shlex.join(proposed.command)}"), soft_wrap=True)
    else:
        verdict, style = _HELD[outcome.held]
        console.print(text(f"{verdict}: {outcome.detail.rstrip('.')}.", style))
