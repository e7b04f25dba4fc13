"""Warnings about heat and the supply."""

from __future__ import annotations

from collections.abc import Sequence

from accelbench.measure import health
from accelbench.report import Advice, Measurement, Result

_COOL_IT = "Add a heatsink or a fan, check the power supply, and run again."


def _throttled(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if symptom := _first_symptom(result, "throttled"):
        return Advice(
            code="throttled", message=f"The device was throttled: {symptom}.", remedy=_COOL_IT
        )
    if suspicion := health.suspicion(result):
        return Advice(
            code="throttled",
            message=f"The device may have been throttled or capped: {suspicion}.",
            remedy="Check the cooling, the power mode and the cpufreq governor.",
        )
    return None


def _under_voltage(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if not (symptom := _first_symptom(result, "under_voltage")):
        return None
    return Advice(
        code="under_voltage",
        message=f"The device was short of voltage: {symptom}.",
        remedy="Use a stronger supply and a short, thick cable, and run again.",
    )


def _first_symptom(result: Result, kind: str) -> str | None:
    return next((one.detail for one in result.health.symptoms if one.kind == kind), None)


def _not_cooled(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    waits = [wait for run in runs if run.evidence and (wait := run.evidence.cool_down)]
    if not (failed := [wait for wait in waits if not wait.cooled]):
        return None
    worst = max(failed, key=lambda wait: wait.excess_c or 0)
    if worst.excess_c is None:
        return Advice(
            code="not_cooled",
            message="There was no cool-down, since no temperature could be read.",
            remedy="`bench env` says why.",
        )
    return Advice(
        code="not_cooled",
        message=f"{len(failed)} of {len(waits)} measurements began warm, with {worst.channel} "
        f"up to {worst.excess_c:.0f} C above its start.",
        remedy="Raise --cool-down.",
    )


LOOKS = (_under_voltage, _throttled, _not_cooled)
