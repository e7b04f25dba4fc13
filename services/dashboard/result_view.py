"""What the page of one result shows beyond its row in the leaderboard."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from accelbench.diagnosis.operators import curves
from accelbench.measure import histogram, rules
from accelbench.measure.conclude import headline_runs
from accelbench.protocol import LONGEST_NOTES
from accelbench.ranking.entries import Entry
from accelbench.ranking.words import plain
from accelbench.report import Header, Histogram, Measurement, Report, Result

from . import reproduction

_BARS = 60
_UNITS_DRAWN = ("W", "J", "C", "MHz")


def describe(report: Report, entry: Entry) -> dict[str, Any]:
    result = report.results[entry.index]
    known = {
        "command": recorded_command(report),
        "install": shell_line(reproduction.installation(result.backend)),
        "reproduce": shell_line(reproduction.command(result)),
    }
    if entry.standing == "unverifiable":
        return known
    return known | {
        "headline": result.headline,
        "prefill_tokens": result.model.prefill_tokens,
        "distributions": list(_distributions(result)),
        **_timeline(result),
        **as_shown(
            {
                "batches": [_without_evidence(run) for run in result.batches],
                "repeats": [_without_evidence(run) for run in result.repeats],
                "backend": result.backend,
                "disclosure": result.disclosure,
                "health": result.health,
                "warnings": result.warnings,
                "unread": result.unread,
                "sysroot": report.device.sysroot,
                "interrupted": report.interrupted,
            }
        ),
    }


def as_shown(value: object, most_rows: int | None = None) -> Any:
    """Plain data in which every text is one printable line, but for an artifact's notes."""

    def clean(part: Any, key: object = None) -> Any:
        if key == "notes" and isinstance(part, str):
            lines = part[:LONGEST_NOTES].expandtabs().splitlines()
            return "\n".join("".join(c if c.isprintable() else "?" for c in one) for one in lines)
        if isinstance(part, dict):
            return {clean(name): clean(inner, name) for name, inner in part.items()}
        if isinstance(part, (list, tuple)):
            return [clean(inner) for inner in part[:most_rows]]
        return plain(part, 1000) if isinstance(part, str) else part

    return clean(msgspec.to_builtins(value))


def recorded_command(report: Header) -> str:
    return shell_line(report.command[:200])


def shell_line(words: Sequence[str]) -> str:
    return shlex.join(plain(word, 1000) for word in words)


def _without_evidence(run: Measurement) -> Measurement:
    return replace(run, evidence=None, sensors={})


def _distributions(result: Result) -> Iterator[dict[str, Any]]:
    for swept in result.batches:
        at_point = result.headline and swept.batch == result.operating_point
        runs = headline_runs(result) if at_point else [swept]
        parts = [run.evidence.timing.histogram for run in runs if run.evidence]
        if parts and swept.status == "ok":
            yield {"batch": swept.batch, "processes": len(parts), **_bars(parts)}


def _bars(parts: Sequence[Histogram]) -> dict[str, Any]:
    span = max(one.buckets[-1] for one in parts) - min(one.buckets[0] for one in parts)
    coarse = histogram.merge(parts, span // _BARS + 1)
    calls = sum(coarse.counts)
    return {
        "undersampled": [f"p{p}" for p in histogram.PERCENTILES if calls < rules.calls_needed(p)],
        "from_ms": [histogram.lower_edge_ns(bucket) / 1e6 for bucket in coarse.buckets],
        "ratio": histogram.lower_edge_ns(coarse.width),
        "calls": coarse.counts,
        "latency_ms": histogram.latency_ms(histogram.merge(parts, 1)),
    }


def _timeline(result: Result) -> dict[str, Any]:
    """In seconds from its start: a browser cannot hold nanoseconds exactly."""
    windows = [("idle", result.idle.window)] if result.idle else []
    windows += [(f"b{run.batch}", window) for run in result.batches for window in run.windows]
    windows += [(f"r{n}", one) for n, run in enumerate(result.repeats, 1) for one in run.windows]
    drawn = [one for one in result.telemetry if one.unit in _UNITS_DRAWN and one.t_ns]
    starts = [window.start_ns for _, window in windows] + [one.t_ns[0] for one in drawn]
    zero_ns = min(starts, default=0)
    scored = {run.power.source for run in result.batches if run.power}
    drawn.sort(key=lambda series: series.channel not in scored)
    return {
        "windows": [
            {
                "name": name,
                "from_s": (w.start_ns - zero_ns) / 1e9,
                "to_s": (w.end_ns - zero_ns) / 1e9,
            }
            for name, w in windows
        ],
        "channels": [
            asdict(curves.of_series(series, zero_ns)) | {"scored": series.channel in scored}
            for series in drawn[: curves.MOST_CHANNELS]
        ],
    }
