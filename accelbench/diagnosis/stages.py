"""How a frame's time is split among its stages."""

from __future__ import annotations

from typing import get_args

from accelbench.diagnosis_evidence import Observation, StageName
from accelbench.diagnosis_report import Stage
from accelbench.measure import histogram

LABELS: dict[StageName, str] = {
    "pre_processing": "pre-processing",
    "input_preparation": "input preparation",
    "submit_and_wait": "submit and wait",
    "output_readback": "output readback",
    "post_processing": "post-processing",
}


def split(observed: Observation) -> dict[StageName, Stage]:
    """In the order of a frame. The shares are of means, and so add up."""
    return {name: _stage(name, observed) for name in get_args(StageName)}


def _stage(name: StageName, observed: Observation) -> Stage:
    if (times := observed.stages.get(name)) is None:
        figures = ("p50_ms", "mean_ms", "share_percent", "in_call", "cpu_percent")
        return Stage(name=name, null_reasons=dict.fromkeys(figures, observed.untimed[name]))
    latency, total_ns = histogram.latency_ms(times.histogram), times.histogram.total_ns
    cpu = None if times.cpu_ns is None else min(100.0, 100 * times.cpu_ns / max(1, total_ns))
    return Stage(
        name=name,
        p50_ms=latency.p50,
        mean_ms=latency.mean,
        share_percent=100 * total_ns / max(1, observed.frames.total_ns),
        in_call=times.in_call,
        cpu_percent=cpu,
        null_reasons={"cpu_percent": "it is read only for a user's function"}
        if cpu is None
        else {},
    )
