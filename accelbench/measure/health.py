"""Whether the device throttled or was short of voltage during a model's windows."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from accelbench.measure import channels, heat
from accelbench.report import Channel, Health, Measurement, Result, Symptom

_HOT_WITHOUT_TRIP_POINT_C = 90
CLOCK_FELL_TO = 0.85
CLOCK_HELD_UNDER = 0.6
SLOWS_ONLY_THE_CPU = re.compile("cpu|processor|powerclamp", re.IGNORECASE)
_QUESTIONS: dict[str, tuple[Callable[[Channel], bool], str]] = {
    "throttled": (channels.shows_throttling, "no sensor here shows throttling"),
    "under_voltage": (channels.shows_under_voltage, "no sensor here watches the supply"),
}


def judge(result: Result) -> Health:
    """A no takes a sensor that could have said yes, and that was read in every window."""
    runs = _measured(result)
    own = [one for one in result.channels if channels.concerns(one, result.backend.chip)]
    symptoms = [symptom for run in runs for symptom in _symptoms(run, own)]
    symptoms += _fallen_clocks(result, runs)
    answers: dict[str, bool | None] = {}
    reasons = {key: why for key, why in result.health.null_reasons.items() if key not in _QUESTIONS}
    for key, (can_show, none_can) in _QUESTIONS.items():
        witnesses = [one.name for one in own if can_show(one)]
        if result.backend.chip != "cpu":
            witnesses = [name for name in witnesses if not SLOWS_ONLY_THE_CPU.search(name)]
        doubt = (
            (None if runs else "nothing was measured")
            or (suspicion(result) if key == "throttled" else None)
            or (_unread(runs, witnesses) if witnesses else none_can)
        )
        answers[key] = any(one.kind == key for one in symptoms) or (None if doubt else False)
        if doubt and answers[key] is None:
            reasons[key] = doubt
    return replace(result.health, symptoms=symptoms, null_reasons=reasons, **answers)


def suspicion(result: Result) -> str | None:
    """What looks like throttling, though no sensor says that it is."""
    own = {c.name: c for c in result.channels if channels.concerns(c, result.backend.chip)}
    shares = []
    for run in _measured(result):
        for series in run.evidence.sensors if run.evidence else ():
            if (channel := own.get(series.channel)) is None:
                continue
            peak = max(series.values)
            if channel.unit == "C" and peak >= (channel.limit or _HOT_WITHOUT_TRIP_POINT_C):
                return f"{channel.name} reached {peak:.0f} C"
            if channel.limit and channels.is_cpu_clock(channel.name, channel.unit):
                shares.append(statistics.fmean(series.values) / channel.limit)
    if (
        shares
        and channels.clock_counts(result.method.rate_hz, result.backend.chip)
        and max(shares) < CLOCK_HELD_UNDER
    ):
        return f"the CPU stayed at {max(shares):.0%} of its top clock"
    return None


def _measured(result: Result) -> list[Measurement]:
    return [run for run in (*result.batches, *result.repeats) if run.evidence]


def _symptoms(run: Measurement, own: Sequence[Channel]) -> Iterator[Symptom]:
    has_cooling = any(name.startswith(channels.COOLING) for name in run.sensors)
    for channel in own:
        reading = run.sensors.get(channel.name)
        if reading is None or reading.max is None:
            continue
        if alarm := heat.alarm(channel, reading.max, trip_points_count=not has_cooling):
            yield Symptom(
                kind="under_voltage" if channels.shows_under_voltage(channel) else "throttled",
                start_ns=run.windows[0].start_ns,
                detail=alarm.detail,
            )


def _fallen_clocks(result: Result, runs: Sequence[Measurement]) -> Iterator[Symptom]:
    top = max((run.cpu_mhz or 0 for run in runs), default=0)
    for run in runs if channels.clock_counts(result.method.rate_hz, result.backend.chip) else ():
        if run.cpu_mhz and run.cpu_mhz < CLOCK_FELL_TO * top:
            detail = f"the CPU ran at {run.cpu_mhz:.0f} MHz, and at {top:.0f} in another window"
            yield Symptom(kind="throttled", start_ns=run.windows[0].start_ns, detail=detail)


def _unread(runs: Sequence[Measurement], names: Sequence[str]) -> str | None:
    for run in runs:
        for name in names:
            fault = run.evidence.faults.get(name) if run.evidence else None
            if fault or name not in run.sensors:
                return fault or f"{name} appeared only during the run"
    return None
