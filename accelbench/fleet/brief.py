"""The little that a fleet needs of a report. Skipping the evidence keeps it quick to read."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from accelbench import report_file
from accelbench.errors import InputError, one_line
from accelbench.report import Backend, Device, Health, Model, Positive, Reason, Record
from accelbench.textfile import read_text


class _Latency(Record, frozen=True):
    p50: Positive


class _Measurement(Record, frozen=True):
    batch: int
    status: str
    reason: Reason | None = None
    latency_ms: _Latency | None = None


class _Result(Record, frozen=True):
    model: Model
    backend: Backend
    batches: list[_Measurement]
    repeats: list[_Measurement]
    operating_point: int | None
    health: Health


class _Report(Record, frozen=True):
    device: Device
    results: Annotated[list[_Result], Meta(min_length=1, max_length=1)]


class Brief(Record, frozen=True, kw_only=True):
    board: str
    title: str
    operating_point: int | None
    p50_ms: dict[int, list[float]]  # By batch, one for each process.
    problem: str | None  # What `bench run` would have exited 1 for.
    symptoms: list[str]


def of_text(text: str | bytes, source: str) -> Brief:
    try:
        report = msgspec.json.decode(text, type=_Report, strict=False)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        raise InputError(f"{source} is not a whole report. Remove it, and run again.") from None
    (result,) = report.results
    backend, health = result.backend, result.health
    p50_ms: dict[int, list[float]] = {}
    # At the operating point the repeats count, and not the window that was picked as best.
    swept = [run for run in result.batches if all(run.batch != one.batch for one in result.repeats)]
    for run in (*swept, *result.repeats):
        if run.status == "ok" and run.latency_ms:
            p50_ms.setdefault(run.batch, []).append(run.latency_ms.p50)
    threads = f"{backend.threads} thread{'s' * (backend.threads != 1)}"
    setup = ", ".join(filter(None, (backend.label, backend.precision, threads)))
    symptoms = {"throttled": health.throttled, "short of voltage": health.under_voltage}
    return Brief(
        board=one_line(report.device.name, 200),
        title=one_line(f"{result.model.name} on {setup}", 200),
        operating_point=result.operating_point,
        p50_ms=p50_ms,
        problem=_problem(result, p50_ms),
        symptoms=[name for name, seen in symptoms.items() if seen],
    )


def of_file(path: Path) -> Brief:
    return of_text(read_text(path, "report", report_file.LIMIT_MB, may_be_empty=True), str(path))


def _problem(result: _Result, p50_ms: dict[int, list[float]]) -> str | None:
    runs = (*result.batches, *result.repeats)
    if any(run.status == "wrong_output" for run in runs):
        return "wrong outputs"
    if result.operating_point in p50_ms:
        return None
    why = next((f" ({run.reason.kind}): {run.reason.detail}" for run in runs if run.reason), "")
    return one_line(f"nothing was measured{why}")
