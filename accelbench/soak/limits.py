"""Hold a soak's figures against its limits, and give the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelbench.measure import rules
from accelbench.measure.histogram import PERCENTILES
from accelbench.soak_evidence import SoakEvidence
from accelbench.soak_report import Finding, LimitCheck, SoakModel, Verdict
from accelbench.wording import count, span

_DONE_SHARE = 0.999
_LEAST_COVERED_PERCENT = 90
_FAILS_BY_ITSELF = {
    "overheat": "the temperature ceiling stopped the load",
    "wrong_output": "{} gave wrong outputs",
    "given_up": "{} could not go on",
}


class _Judged(NamedTuple):
    measured: float | None
    passed: bool | str  # Or why that cannot be told.


def check_limits(models: Sequence[SoakModel], evidence: SoakEvidence) -> list[LimitCheck]:
    limits, checks = evidence.plan.limits, []
    if limits.max_crashes is not None:
        judged = _Judged(crashes(evidence), crashes(evidence) <= limits.max_crashes)
        checks.append(_check("max_crashes", None, limits.max_crashes, judged))
    for name in ("max_temperature_c", "ceiling_c"):
        if (limit := getattr(limits, name)) is not None:
            judged = _temperature(models, evidence, limit)
            if name == "ceiling_c" and evidence.overheat:
                judged = judged._replace(passed=False)
            checks.append(_check(name, None, limit, judged))
    for name, judge in _OF_EACH_MODEL.items():
        if (limit := getattr(limits, name)) is not None:
            checks += [_check(name, model, limit, judge(model, limit)) for model in models]
    return checks


def crashes(evidence: SoakEvidence) -> int:
    return sum(gap.kind == "crash" for gap in evidence.gaps)


def _check(name: str, model: SoakModel | None, limit: float, judged: _Judged) -> LimitCheck:
    measured, passed = judged
    reasons = {}
    if isinstance(passed, str):
        reasons = dict.fromkeys(["passed", *["measured"] * (measured is None)], passed)
    return LimitCheck(
        name=name,
        model=model.name if model else None,
        batch=model.batch if model else None,
        limit=float(limit),
        measured=None if measured is None else float(measured),
        passed=None if isinstance(passed, str) else passed,
        null_reasons=reasons,
    )


def _temperature(models: Sequence[SoakModel], evidence: SoakEvidence, limit: float) -> _Judged:
    read = [(model.temperature, model.load_s) for model in models if model.temperature]
    peaks = [temperature.max_c for temperature, _ in read]
    peaks += [evidence.overheat.temperature_c] if evidence.overheat else []
    if not peaks:
        return _Judged(None, "no temperature sensor gave a reading")
    whole_s = sum(model.load_s for model in models)
    covered = sum(one.covered_percent * seconds / whole_s for one, seconds in read)
    if max(peaks) <= limit and covered < _LEAST_COVERED_PERCENT:
        return _Judged(max(peaks), f"the temperature was read for only {covered:.0f}% of the time")
    return _Judged(max(peaks), max(peaks) <= limit)


def _p99(model: SoakModel, limit: float) -> _Judged:
    latency = model.paced.latency_ms if model.paced else model.latency_ms
    if latency is None:
        return _Judged(None, model.null_reasons["latency_ms"])
    if "p99" not in model.undersampled:
        return _Judged(latency.p99, latency.p99 <= limit)
    sound = [key for p in PERCENTILES if (key := f"p{p}") not in model.undersampled]
    if any(getattr(latency, key) > limit for key in sound):
        return _Judged(latency.p99, False)
    needed = rules.calls_needed(99)
    return _Judged(latency.p99, f"P99 rests on {count(model.calls, 'call')}; it needs {needed}")


def _missed(model: SoakModel, limit: float) -> _Judged:
    if model.paced is None:
        return _Judged(None, model.null_reasons["paced"])
    return _Judged(model.paced.missed_percent, model.paced.missed_percent <= limit)


def _slowdown(model: SoakModel, limit: float) -> _Judged:
    if model.slowdown_percent is None:
        return _Judged(None, model.null_reasons["slowdown_percent"])
    return _Judged(model.slowdown_percent, model.slowdown_percent <= limit)


def _trend(model: SoakModel, key: str, limit: float) -> _Judged:
    trend = getattr(model, key)
    if trend is None:
        return _Judged(None, model.null_reasons[key])
    if trend.low <= limit < trend.high:
        why = f"the evidence allows anything from {trend.low:,.2f} to {trend.high:,.2f}"
        return _Judged(trend.value, why)
    return _Judged(trend.value, trend.high <= limit)


def _drift(model: SoakModel, limit: float) -> _Judged:
    return _trend(model, "drift_percent", limit)


def _leak(model: SoakModel, limit: float) -> _Judged:
    return _trend(model, "growth_mb_per_hour", limit)


_OF_EACH_MODEL = {
    "max_p99_ms": _p99,
    "max_missed_percent": _missed,
    "max_slowdown_percent": _slowdown,
    "max_drift_percent": _drift,
    "max_leak_mb_per_hour": _leak,
}


def decide(
    models: Sequence[SoakModel],
    findings: Sequence[Finding],
    checks: Sequence[LimitCheck],
    evidence: SoakEvidence,
) -> Verdict:
    if causes := list(dict.fromkeys(_failures(findings, checks, evidence))):
        return Verdict(outcome="failed", detail="; ".join(causes))
    planned_s, done = evidence.plan.duration_s, span(sum(model.load_s for model in models))
    short = any(model.load_s < _DONE_SHARE * planned_s / len(models) for model in models)
    if evidence.running or short or not models:
        state = "still running" if evidence.running else "it ended early"
        detail = f"{state}, with {done} of {span(planned_s)} under load and no failure so far"
        return Verdict(outcome="unfinished", detail=detail)
    if unjudged := dict.fromkeys(check.name for check in checks if check.passed is None):
        detail = f"nothing failed, but {', '.join(unjudged)} could not be judged"
        return Verdict(outcome="inconclusive", detail=detail)
    codes = ", ".join(dict.fromkeys(finding.code for finding in findings))
    found = f", but with findings that no limit forbids: {codes}" if codes else ", with no findings"
    return Verdict(outcome="passed", detail=f"{done} under load{found}")


def _failures(
    findings: Sequence[Finding], checks: Sequence[LimitCheck], evidence: SoakEvidence
) -> Iterator[str]:
    for finding in findings:
        if finding.code in _FAILS_BY_ITSELF:
            yield _FAILS_BY_ITSELF[finding.code].format(finding.model)
    for check in checks:
        if check.passed is False and not (check.name == "ceiling_c" and evidence.overheat):
            who = f"{check.model} exceeded {check.name}" if check.model else None
            yield who or f"{check.name} was exceeded"
