"""What the page of a soak shows."""

from __future__ import annotations

from typing import Any

from accelbench.measure.conclude import official_entry
from accelbench.ranking.entries import SoakEntry
from accelbench.soak_report import SoakReport

from .result_view import as_shown, recorded_command


def describe(report: SoakReport, entry: SoakEntry) -> dict[str, Any]:
    known = {"entry": entry, "command": recorded_command(report)}
    if entry.outcome == "unverifiable":
        return known
    soak = report.soak
    officials = [official_entry(strand.model) for strand in soak.evidence.strands]
    shown: dict[str, Any] = as_shown(
        {
            "planned_s": soak.evidence.plan.duration_s,
            "interrupted": report.interrupted,
            "device": report.device,
            "models": soak.models,
            "backends": [strand.backend for strand in soak.evidence.strands],
            "disclosures": [strand.disclosure for strand in soak.evidence.strands],
            # The catalogue's, since `verify` passes over a soak's own.
            "prefill_tokens": [one and one.prefill_tokens for one in officials],
            "findings": soak.findings,
            "gaps": soak.evidence.gaps,
            "limits": soak.limits,
            "warnings": soak.warnings,
        }
    )
    return known | shown
