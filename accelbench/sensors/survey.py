"""Looking at the sensors outside a run, for `bench env`."""

from __future__ import annotations

import bisect
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable

from accelbench.availability import SensorState
from accelbench.host import cpus
from accelbench.job import PowerSettings
from accelbench.measure import align, power_source, refresh, response
from accelbench.measure.channels import is_power
from accelbench.measure.ledger import STALLED
from accelbench.measure.timeline import Timeline
from accelbench.report import Channel
from accelbench.sensors import load_step
from accelbench.sensors.sampler import Sampler

_LOOK_S = 0.1
_SHORTEST_S, _LONGEST_S, _LONGEST_FOR_POWER_S = 0.6, 2.5, 12.0
_SILENT_S = 2.5
_RATE_OVER_NS = 10**9
_FIRST_IDLE_S, _STEPS = 2.0, 4
_PHASE_S, _LONGEST_PHASE_S = 5.0, 60.0
_STEADY_AFTER = 1.5  # Times a source's response, so that a phase has a settled end.


class Survey:
    def __init__(self, power: PowerSettings) -> None:
        self._power, self._sampler = power, Sampler(power)
        self._timelines: dict[str, Timeline] = defaultdict(Timeline)
        self._began = time.monotonic()

    def close(self) -> None:
        self._sampler.close()

    def settle(self) -> None:
        """Until every sensor has answered, or has had time to."""

        def is_pending(channel: Channel) -> bool:
            timeline, waited_s = self._timelines[channel.name], time.monotonic() - self._began
            if channel.scope:
                is_slow = channel.name in power_source.METER_CHANNELS or bool(timeline.t_ns)
                patience_s = _LONGEST_FOR_POWER_S if is_slow else _LONGEST_S
                return waited_s < patience_s and not refresh.is_settled(channel, timeline)
            has_answered = len(timeline.t_ns) > (channel.unit == "J") or timeline.faults
            return waited_s < _LONGEST_S and channel.unit != "MB" and not has_answered

        self.listen(_SHORTEST_S)
        while any(map(is_pending, self._sampler.channels)):
            self.listen(_LOOK_S)

    def listen(self, seconds: float) -> None:
        time.sleep(max(0.0, seconds))
        for readings in self._sampler.drain():
            self._timelines[readings.channel].add(readings)

    def move_on(self, seconds: float) -> None:
        """For a watch of any length."""
        for timeline in self._timelines.values():
            timeline.forget_old()
        self._sampler.look_again()
        self.listen(seconds)

    def states(self) -> list[SensorState]:
        return [self._state(channel) for channel in self._sampler.channels] + [
            SensorState(name=one.source, reason=one.reason, has_hardware=one.has_hardware)
            for one in self._sampler.absent
        ]

    def scored(self) -> str | None:
        """For a run on the CPU."""
        sampler = self._sampler
        ranked = power_source.rank(sampler.channels, sampler.absent, self._power, "cpu")
        usable = [] if isinstance(ranked, str) else ranked
        return next((one.name for one in usable if self._state(one).value is not None), None)

    def step_the_load(self, announce: Callable[[float], None]) -> list[response.Response]:
        """`announce` is told how many seconds it will take."""
        powers = [channel for channel in self._sampler.channels if is_power(channel)]
        if not powers:
            return []
        paces = [align.pace(one, self._timelines[one.name]) for one in powers if one.scope]
        needs = (max(_STEADY_AFTER * pace.guard_s, 5 * pace.period_s) for pace in paces)
        # The odd quarter makes each step meet a meter's refresh at another point.
        phase_s = round(min(max(_PHASE_S, *needs, 0), _LONGEST_PHASE_S)) + 0.25
        first_s = max(_FIRST_IDLE_S, phase_s - 3)
        offsets_s = [0, *(first_s + step * phase_s for step in range(_STEPS + 1))]
        now_ns = time.monotonic_ns()
        edges_ns = [now_ns + round(offset * 1e9) for offset in offsets_s]
        announce(offsets_s[-1])
        command = [sys.executable, "-I", "-S", load_step.__file__, *map(str, edges_ns[1:-1])]
        workers = [subprocess.Popen(command, start_new_session=True) for _ in cpus.allowed_cpus()]
        try:
            self.listen((edges_ns[-1] - time.monotonic_ns()) / 1e9)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        return [response.analyse(one, self._timelines[one.name], edges_ns) for one in powers]

    def _state(self, channel: Channel) -> SensorState:
        reading = self._reading(channel, self._timelines[channel.name])
        return SensorState(
            name=channel.name,
            scope=channel.scope,
            parent=channel.parent,
            unit="W" if channel.unit == "J" else channel.unit,
            value=None if isinstance(reading, str) else reading,
            reason=reading if isinstance(reading, str) else None,
        )

    def _reading(self, channel: Channel, timeline: Timeline) -> float | str:
        """Or why there is none. An old reading is never shown as the present one."""
        if channel.unit == "MB":
            return "read for the inference process in a run"
        if channel.scope and (problem := align.pace(channel, timeline).problem):
            return problem
        last_ns = timeline.t_ns[-1] if timeline.t_ns else 0
        if fault := timeline.fault_between(last_ns + 1, 2**63):
            return fault
        silent_s = (time.monotonic_ns() - last_ns) / 1e9
        if not timeline.t_ns or silent_s > max(_SILENT_S, 2.5 * (timeline.period_s() or 0)):
            return STALLED
        return _recent_watts(timeline) if channel.unit == "J" else timeline.values[-1]


def _recent_watts(timeline: Timeline) -> float | str:
    """Between two of the counter's steps where it has them, since it is stale at other times."""
    steps = [t_ns for t_ns in timeline.changes_ns if t_ns >= timeline.t_ns[0]]
    if len(steps) < 2:
        steps = [timeline.t_ns[0], timeline.t_ns[-1]]
    start_ns = max((t for t in steps if t <= steps[-1] - _RATE_OVER_NS), default=steps[0])
    first, last = (
        timeline.values[bisect.bisect_left(timeline.t_ns, t)] for t in (start_ns, steps[-1])
    )
    held_ns = timeline.t_ns[-1] - steps[-1]
    if last <= first or held_ns > max(_SILENT_S * 1e9, 2 * (steps[-1] - start_ns)):
        return align.FROZEN_COUNTER
    return (last - first) * 1e9 / (steps[-1] - start_ns)
