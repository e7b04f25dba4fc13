"""Findings of the class `cpu_io`: time around the model, on its inputs and its outputs."""

from __future__ import annotations

from collections.abc import Iterator

from accelbench.diagnosis import figures, trials
from accelbench.diagnosis.stages import LABELS
from accelbench.diagnosis_evidence import Case, Observation, StageName
from accelbench.diagnosis_report import Figure, Finding, Stage

_SUMMARIES: dict[StageName, str] = {
    "pre_processing": "Pre-processing is slow",
    "input_preparation": "The inputs are slow to hand over",
    "output_readback": "The outputs are slow to bring back",
    "post_processing": "Post-processing is slow",
}


def cpu_io_findings(
    case: Case, observed: Observation, split: dict[StageName, Stage]
) -> Iterator[Finding]:
    sizes = {"input_preparation": observed.input_bytes, "output_readback": observed.output_bytes}
    for name, summary in _SUMMARIES.items():
        stage, share, evidence = split[name], 0.0, []
        if stage.mean_ms is not None and stage.mean_ms >= figures.LEAST_MS:
            share, evidence = stage.share_percent or 0, [_timed(stage, sizes.get(name))]
        if evidence and stage.cpu_percent is not None:
            text = f"Its thread computed for {stage.cpu_percent:.0f}% of that time."
            evidence.append(Figure(text=text, value=stage.cpu_percent, unit="%", source="window"))
        for sign in trials.signs(case, "large_outputs") if name == "output_readback" else ():
            if sign.time_ms >= figures.LEAST_MS:
                share += sign.share * (split["submit_and_wait"].share_percent or 0)
                evidence.append(figures.of_sign(sign))
        if evidence:
            yield Finding(
                class_="cpu_io", kind=name, summary=summary, share_percent=share, evidence=evidence
            )


def _timed(stage: Stage, size_bytes: int | None) -> Figure:
    assert stage.mean_ms is not None
    size = f", for {figures.size(size_bytes)}" if size_bytes else ""
    return Figure(
        text=f"{LABELS[stage.name].capitalize()} takes {figures.ms(stage.mean_ms)} a frame{size}: "
        f"{stage.share_percent:.0f}% of all the stages.",
        value=stage.mean_ms,
        unit="ms",
        source="window",
    )
