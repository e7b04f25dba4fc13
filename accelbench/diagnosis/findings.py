"""Every finding that the evidence bears out, strongest first.

A share is of the frame. What the system took is set aside first, then what a setting cost, so that
no time is blamed twice: a slow operator is not charged for the CPU that it waited for.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from accelbench.diagnosis import stages, trials
from accelbench.diagnosis.cpu_io_findings import cpu_io_findings
from accelbench.diagnosis.model_findings import model_findings
from accelbench.diagnosis.runtime_findings import runtime_findings
from accelbench.diagnosis.system_findings import system_findings
from accelbench.diagnosis_evidence import Case, Observation
from accelbench.diagnosis_report import Finding, Resources

LEAST_PERCENT = 10.0
_LARGE_LOSS_PERCENT = 20.0


def find(case: Case, observed: Observation, resources: Resources) -> list[Finding]:
    split = stages.split(observed)
    call = (split["submit_and_wait"].share_percent or 0) / 100
    timed = sum(one.share_percent or 0 for one in split.values() if one.in_call) / 100
    system = _large(system_findings(case, resources, call))
    left = _left_by(system)
    runtime = _large(runtime_findings(case, call, timed))
    proven = [one for one in runtime if one.change]
    unexplained = max(0.0, 1 - (1 - _left_by(proven)) / max(timed, 1e-9))
    ranked = [
        (_tier(one), replace(one, share_percent=one.share_percent and one.share_percent * factor))
        for group, factor in (
            (system, 1.0),
            (proven, 1.0),  # Their trials met the same system.
            ([one for one in runtime if not one.change], left),
            (_large(cpu_io_findings(case, observed, split)), left),
            (_large(model_findings(case, call)), left * unexplained),
        )
        for one in group
    ]
    ranked.sort(key=lambda pair: (pair[0], -(pair[1].share_percent or 0)))
    return [finding for _, finding in ranked]


def _tier(finding: Finding) -> int:
    """A model's own work is all that is left of a healthy run, so a real loss comes before it."""
    if trials.is_work(finding):
        return 1
    if finding.share_percent is None:  # A throttle slows all of the work; one operator may not.
        return 0 if finding.class_ == "system" else 2
    return 0 if finding.share_percent >= _LARGE_LOSS_PERCENT or finding.change else 2


def _large(findings: Iterable[Finding]) -> list[Finding]:
    return [
        one for one in findings if one.share_percent is None or one.share_percent >= LEAST_PERCENT
    ]


def _left_by(findings: Iterable[Finding]) -> float:
    """The largest alone, since two of one class may be the same loss."""
    return 1 - max((one.share_percent or 0 for one in findings), default=0) / 100
