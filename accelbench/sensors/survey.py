"""A short look at every sensor, for `bench env`."""

from __future__ import annotations

import time
from collections.abc import Sequence

from accelbench.environment import SensorState
from accelbench.job import PowerSettings
from accelbench.measure import align, power_source
from accelbench.measure.timeline import Timeline
from accelbench.report import Channel, Record
from accelbench.sensors.sampler import Sampler

_LOOK_S = 0.1
_SHORTEST_S, _LONGEST_S, _LONGEST_WITH_METER_S = 0.6, 2.0, 12.0


class Survey(Record, frozen=True, kw_only=True):
    sensors: list[SensorState]
    scored_power: str | None  # For a run on the CPU.


def survey(power: PowerSettings) -> Survey:
    sampler = Sampler(power)
    # Memory channels follow an inference process, and there is none.
    channels = [channel for channel in sampler.channels if channel.unit != "MB"]
    timelines = {channel.name: Timeline() for channel in sampler.channels}
    began = time.monotonic()
    longest_s = _LONGEST_WITH_METER_S if power.command else _LONGEST_S
    try:
        while (waited_s := time.monotonic() - began) < longest_s:
            time.sleep(_LOOK_S)
            for readings in sampler.drain():
                timelines[readings.channel].add(readings)
            if waited_s >= _SHORTEST_S and _all_answered(channels, timelines):
                break
    finally:
        sampler.close()
    states = [_state(channel, timelines[channel.name]) for channel in channels]
    states += [
        SensorState(name=channel.name, unit="MB", reason="read for the inference process in a run")
        for channel in sampler.channels
        if channel.unit == "MB"
    ]
    states += [SensorState(name=entry.source, reason=entry.reason) for entry in sampler.absent]
    chosen = power_source.choose(sampler.channels, sampler.absent, power, "cpu")
    working = {state.name for state in states if state.value is not None}
    name = None if isinstance(chosen, str) else chosen.name
    return Survey(sensors=states, scored_power=name if name in working else None)


def _all_answered(channels: Sequence[Channel], timelines: dict[str, Timeline]) -> bool:
    return all(
        timeline.shows_its_pace() if channel.scope else timeline.t_ns or timeline.faults
        for channel in channels
        if (timeline := timelines[channel.name])
    )


def _state(channel: Channel, timeline: Timeline) -> SensorState:
    value, reason = None, None
    if channel.scope:
        reason = align.pace(channel, timeline).problem
    elif not timeline.values:
        reason = timeline.faults[-1].reason if timeline.faults else "it does not answer"
    if reason is None and channel.unit == "J":
        seconds = (timeline.t_ns[-1] - timeline.t_ns[0]) / 1e9
        value = (timeline.values[-1] - timeline.values[0]) / seconds or None
        reason = None if value else "the counter is frozen"
    elif reason is None:
        value = timeline.values[-1]
    unit = "W" if channel.unit == "J" else channel.unit
    return SensorState(
        name=channel.name, scope=channel.scope, value=value, unit=unit, reason=reason
    )
