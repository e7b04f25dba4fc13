"""A stored diagnosis as a trace in Chrome's JSON format, which Perfetto opens."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from accelbench.diagnosis.operators import curves
from accelbench.diagnosis_report import Diagnosis, Resources
from accelbench.operator_evidence import Analysis

Event = dict[str, Any]

_FRAME, _WINDOW = 1, 2
_PROCESSES = {
    _FRAME: "A typical frame, put together from each part's own time",
    _WINDOW: "The measured window",
}
_OF_OPERATOR = ("count", "fell_back", "share", "macs", "moved_bytes", "estimate_ms", "bound")
_ROUNDING_MS = 1e-6


class _Track(NamedTuple):
    name: str
    pid: int
    tid: int

    def named(self) -> Event:
        return self._event("M", "thread_name", args={"name": self.name})

    def span(self, name: str, start_ms: float, end_ms: float, /, **details: object) -> Event:
        """Both ends are rounded, since Perfetto drops a span that overlaps the one before it."""
        start_ns, end_ns = round(start_ms * 1e6), round(end_ms * 1e6)
        known = {key: value for key, value in details.items() if value is not None}
        return self._event("X", name, ts=start_ns / 1e3, dur=(end_ns - start_ns) / 1e3, args=known)

    def _event(self, phase: str, name: str, **more: object) -> Event:
        return {
            "ph": phase,
            "name": name,
            "cat": self.name,
            "pid": self.pid,
            "tid": self.tid,
        } | more


_STAGES = _Track("stages", _FRAME, 11)
_OPERATORS = _Track("operators", _FRAME, 12)
_ESTIMATES = _Track("roofline estimates", _FRAME, 13)
_SLICES = _Track("slices", _WINDOW, 21)
_STRETCHES = _Track("slow stretches", _WINDOW, 22)


def encode(document: Diagnosis) -> bytes:
    events = list(_frame(document))
    if document.resources:
        events += _window(document.resources)
    used = {event.get("tid") for event in events}
    tracks = (_STAGES, _OPERATORS, _ESTIMATES, _SLICES, _STRETCHES)
    names = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for pid, name in _PROCESSES.items()
    ]
    names += [track.named() for track in tracks if track.tid in used]
    about = {
        "model": document.model.name,
        "model_sha256": document.model.sha256,
        "backend": f"{document.backend.label} {document.backend.version}",
        "batch": document.batch,
        "device": document.device.name,
        "started": document.clock.wall_time,
    }
    whole = {"traceEvents": [*names, *events], "displayTimeUnit": "ms", "metadata": about}
    return msgspec.json.encode(whole)


def _frame(document: Diagnosis) -> Iterator[Event]:
    start_ms = 0.0
    for stage in document.stages:
        if stage.p50_ms is None:
            continue
        name, end_ms = stage.name.replace("_", " "), start_ms + stage.p50_ms
        yield _STAGES.span(name, start_ms, end_ms, mean_ms=stage.mean_ms, in_call=stage.in_call)
        if stage.name == "submit_and_wait" and document.operators:
            yield from _operators(document.operators, start_ms)
        start_ms = end_ms


def _operators(found: Analysis, zero_ms: float) -> Iterator[Event]:
    """Those that are too quick to have been stored fill the gaps, as one span for each gap."""
    timed = [(one.start_ms, one.time_ms, one) for one in found.slowest if one.start_ms is not None]
    done_ms = estimated_ms = 0.0
    for start_ms, time_ms, one in sorted(timed, key=lambda own: (own[0], own[1] or 0)):
        if start_ms > done_ms + _ROUNDING_MS:
            yield _OPERATORS.span("quicker operators", zero_ms + done_ms, zero_ms + start_ms)
            done_ms = start_ms
        start_ms, done_ms = done_ms, done_ms + (time_ms or 0)
        details = {key: getattr(one, key) for key in _OF_OPERATOR}
        yield _OPERATORS.span(
            one.operator, zero_ms + start_ms, zero_ms + done_ms, name=one.name, **details
        )
        if one.estimate_ms:  # One that is longer than its operator pushes the next one back.
            from_ms = max(start_ms, estimated_ms)
            estimated_ms = from_ms + one.estimate_ms
            label = f"{one.operator}, {one.bound}"
            yield _ESTIMATES.span(label, zero_ms + from_ms, zero_ms + estimated_ms, name=one.name)
    if profiling := found.profiling:
        all_ms = profiling.reported_ms - profiling.removed_ms
        if all_ms > done_ms + _ROUNDING_MS:
            yield _OPERATORS.span("quicker operators", zero_ms + done_ms, zero_ms + all_ms)


def _window(resources: Resources) -> Iterator[Event]:
    zero_ns = curves.zero_ns(resources)

    def ends_ms(start_ns: int, end_ns: int) -> tuple[float, float]:
        return (start_ns - zero_ns) / 1e6, (end_ns - zero_ns) / 1e6

    for one in resources.slices:
        ends = ends_ms(one.start_ns, one.end_ns)
        yield _SLICES.span("frames", *ends, frames=one.frames, frame_ms=one.frame_ms)
    for slow in resources.stretches:
        ends = ends_ms(slow.start_ns, slow.end_ns)
        yield _STRETCHES.span(f"{slow.slower_percent:.0f}% slower", *ends)
    for curve in (*curves.of_slices(resources), *curves.of_sensors(resources)):
        for seconds, value in zip(curve.seconds, curve.values, strict=True):
            at = {"pid": _WINDOW, "ts": round(seconds * 1e6)}
            yield {"ph": "C", "name": f"{curve.name},", **at, "args": {curve.unit: value}}
