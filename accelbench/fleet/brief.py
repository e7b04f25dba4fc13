"""The little that a fleet needs of a report. Skipping the evidence keeps it quick to read."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from accelbench import report_file
from accelbench.errors import InputError, one_line
from accelbench.fleet.titles import shape_words
from accelbench.report import Backend, Device, Health, Method, Model, Positive, Reason, Record
from accelbench.textfile import read_text


class _Latency(Record, frozen=True):
    p50: Positive


class _Measurement(Record, frozen=True):
    batch: int
    status: str
    reason: Reason | None = None
    latency_ms: _Latency | None = None


class _Disclosure(Record, frozen=True):
    options: dict[str, str] = msgspec.field(default_factory=dict)


class _Result(Record, frozen=True):
    model: Model
    backend: Backend
    method: Method
    disclosure: _Disclosure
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
    setup: list[str]  # What a board can have of its own, and that moves its speed.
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
        setup=_setup(report.device, result),
        operating_point=result.operating_point,
        p50_ms=p50_ms,
        problem=_problem(result, p50_ms),
        symptoms=[name for name, seen in symptoms.items() if seen],
    )


def of_file(path: Path) -> Brief:
    return of_text(read_text(path, "report", report_file.LIMIT_MB, may_be_empty=True), str(path))


def _setup(device: Device, result: _Result) -> list[str]:
    backend, model = result.backend, result.model
    pairs = {
        "backend": backend.label,
        "version": backend.version,
        "precision": backend.precision,
        "threads": backend.threads,
        "streams": backend.streams,
        "rate_hz": result.method.rate_hz and f"{result.method.rate_hz:g}",
        "model": model.sha256 and model.sha256[:12],
        "governor": ",".join(device.governors),
        "power_mode": device.power_mode,
        **result.disclosure.options,
    }
    words = [f"{name}={value}" for name, value in pairs.items() if value]
    words += shape_words((one.name, one.shape) for one in model.inputs)
    return [one_line(one, 100) for one in words]


def _problem(result: _Result, p50_ms: dict[int, list[float]]) -> str | None:
    runs = (*result.batches, *result.repeats)
    if any(run.status == "wrong_output" for run in runs):
        return "wrong outputs"
    if result.operating_point in p50_ms:
        return None
    why = next((f" ({run.reason.kind}): {run.reason.detail}" for run in runs if run.reason), "")
    return one_line(f"nothing was measured{why}")
