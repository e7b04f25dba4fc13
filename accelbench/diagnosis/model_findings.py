"""Findings of the class `model`: time that only a change to the model gives back."""

from __future__ import annotations

from collections.abc import Iterator

from accelbench.diagnosis import figures, trials
from accelbench.diagnosis_evidence import Case
from accelbench.diagnosis_report import Figure, Finding
from accelbench.operator_evidence import Analysis, SignKind

_MOST_OF_THE_CALL = 0.4
_SUMMARIES: dict[SignKind, str] = {
    "tiny_operators": "The graph has many tiny operators",
    "layout_conversions": "The model converts between layouts",
    "precision_conversions": "The model converts between precisions",
    "dominant_operator": "One operator takes much of the call",
}


def model_findings(case: Case, call: float) -> Iterator[Finding]:
    """`call` is the share of a frame in submit and wait."""
    if (analysis := case.operators) is None:
        return
    signs = [
        one
        for one in trials.signs(case, *_SUMMARIES)
        if one.time_ms >= figures.LEAST_MS
        and (trials.is_in_model(case, one) or not one.kind.endswith("conversions"))
    ]
    for sign in signs:
        is_work = sign.kind in trials.OWN_WORK
        yield Finding(
            class_="model",
            kind=sign.kind,
            summary=_SUMMARIES[sign.kind],
            share_percent=100 * sign.share * call,
            evidence=[figures.of_sign(sign), *(_estimates(analysis) if is_work else ())],
        )
    if all(one.share < _MOST_OF_THE_CALL for one in analysis.signs):
        yield from _workload(analysis, call)


def _workload(analysis: Analysis, call: float) -> Iterator[Finding]:
    """With no one culprit: a type of operator, or the work that no runtime could do sooner."""
    evidence, summary = list(_estimates(analysis)), "The model's own work takes the time"
    share = max((one.value / analysis.measured_ms for one in evidence), default=0.0)
    top = analysis.types[0] if analysis.types else None
    if top and top.share and top.time_ms and top.share >= _MOST_OF_THE_CALL and not top.fell_back:
        share, summary = top.share, f"The time goes on the model's {top.operator} operators"
        text = (
            f"{top.operator} ({top.count:,} in all) takes {figures.ms(top.time_ms)}, "
            f"{top.share:.0%} of a call."
        )
        evidence.insert(0, Figure(text=text, value=top.time_ms, unit="ms", source="profile"))
    if share >= _MOST_OF_THE_CALL:
        yield Finding(
            class_="model",
            kind="workload",
            summary=summary,
            share_percent=100 * min(1.0, share) * call,
            evidence=evidence,
        )


def _estimates(analysis: Analysis) -> Iterator[Figure]:
    took = f"a call takes {figures.ms(analysis.measured_ms)}"
    if analysis.estimate_ms is not None:
        roof = "compute" if analysis.bound == "compute" else "memory bandwidth"
        text = (
            f"The roofline, set mostly by this device's {roof}, gives the whole model "
            f"{figures.ms(analysis.estimate_ms)}; {took}."
        )
        yield Figure(text=text, value=analysis.estimate_ms, unit="ms", source="profile")
    vendor = analysis.vendor
    if vendor and vendor.is_of_this_run and (estimate_ms := vendor.estimate_ms):
        text = f"The vendor's tool estimates {figures.ms(estimate_ms)} on the accelerator; {took}."
        yield Figure(text=text, value=estimate_ms, unit="ms", source="vendor")
