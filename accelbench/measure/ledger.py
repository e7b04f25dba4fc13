"""All the readings since a model began, and the measurements made from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from accelbench.measure import align, figures
from accelbench.measure.timeline import Timeline
from accelbench.messages import (
    BeginModel,
    CloseBatch,
    CloseIdle,
    Fault,
    IdleClosed,
    Pace,
    Samples,
    Timings,
)
from accelbench.report import Channel, Evidence, Idle, Measurement, PowerTrace, Series, Unit, Window

_STATE_READINGS = 16  # Of each temperature or clock, as one measurement's evidence.
_TELEMETRY_PER_CHANNEL = 600
_TELEMETRY_IN_ALL = 12_000
_STATE_FIGURES: dict[Unit, tuple[str, str]] = {
    "C": ("max_temperature_c", "temperature"),
    "MHz": ("cpu_mhz", "CPU clock"),
}


class Ledger:
    def __init__(self) -> None:
        self.model = BeginModel(channels=[], power=None, no_power_reason="")
        self.timelines: dict[str, Timeline] = defaultdict(Timeline)
        self._last_seq = 0
        self._heard_ns = 0

    def begin(self, model: BeginModel) -> None:
        self.model = model
        for timeline in self.timelines.values():
            timeline.forget_old()

    def add(self, samples: Samples) -> None:
        if self._last_seq and samples.seq > self._last_seq + 1:
            lost = Fault(t_ns=self._heard_ns, reason="some of the monitor's messages were lost")
            for timeline in self.timelines.values():
                timeline.faults.append(lost)
        self._last_seq, self._heard_ns = samples.seq, samples.sent_ns
        for readings in samples.readings:
            self.timelines[readings.channel].add(readings)

    def knows_pace(self) -> bool:
        power = self.model.power
        return power is None or self.timelines[power.name].shows_its_pace()

    def pace(self) -> Pace:
        if self.model.power is None:
            return Pace(problem=self.model.no_power_reason)
        return align.pace(self.model.power, self.timelines[self.model.power.name])

    def has_passed(self, window: Window, pace: Pace) -> bool:
        """Whether every sample that the window needs has arrived, or never will."""
        if self._heard_ns < window.end_ns:
            return False
        if self.model.power is None or pace.problem:
            return True
        timeline = self.timelines[self.model.power.name]
        needed_ns = window.end_ns + align.delay_ns(self.model.power)
        return bool(timeline.ending() or (timeline.t_ns and timeline.t_ns[-1] >= needed_ns))

    def overdue_ns(self, window: Window, pace: Pace) -> int:
        """When a sample, had it been taken, would be too late to bridge the window's end."""
        delay_ns = align.delay_ns(self.model.power) if self.model.power else 0
        return window.end_ns + delay_ns + align.longest_gap_ns(pace.period_s)

    def close_idle(self, request: CloseIdle) -> IdleClosed:
        try:
            trace = self.trace([request.window], request.pace)
        except align.NoPower as error:
            return IdleClosed(idle=None, why_not=str(error))
        return IdleClosed(idle=Idle(window=request.window, trace=trace))

    def close_batch(self, request: CloseBatch, timings: Timings) -> Measurement:
        start_ns, end_ns = timings.windows[0].start_ns, timings.windows[-1].end_ns
        reasons = {"check": request.checked.why_not, "idle_w": request.idle.why_not}
        power = None
        try:
            power = self.trace(timings.windows, request.pace)
        except align.NoPower as error:
            reasons["power"] = request.pace.problem or request.monitor_problem or str(error)
        during = [
            self.timelines[channel.name].between(channel, start_ns, end_ns, _STATE_READINGS)
            for channel in self.model.channels
            if channel.unit in (*_STATE_FIGURES, "state")
        ]
        for unit, (key, what) in _STATE_FIGURES.items():
            reasons[key] = request.monitor_problem or self._why_no_reading(unit, what, start_ns)
        reasons["vram_mb"] = request.monitor_problem or (
            "NVML showed no GPU memory held by the inference process"
            if self._vram_channels()
            else "this machine has no sensor for GPU memory"
        )
        reasons["other_load_cores"] = "this system does not report its CPU time"
        evidence = Evidence(
            timing=timings.timing,
            power=power,
            vram_bytes=self.vram_bytes(start_ns, end_ns),
            deviation=request.checked.deviation,
            sensors=[series for series in during if series.values],
        )
        found = figures.summarise(request.batch, timings.windows, evidence, request.idle.idle, {})
        return replace(found, null_reasons={k: reasons[k] for k in figures.null_figures(found)})

    def telemetry(self) -> list[Series]:
        channels = self.model.channels
        most = min(_TELEMETRY_PER_CHANNEL, _TELEMETRY_IN_ALL // max(1, len(channels)) + 1)
        every = (
            self.timelines[c.name].between(c, self.model.sent_ns, 2**63, most) for c in channels
        )
        return [series for series in every if series.values]

    def trace(self, windows: Sequence[Window], pace: Pace) -> PowerTrace:
        channel = self.model.power
        if channel is None:
            raise align.NoPower(self.model.no_power_reason)
        return align.trace(channel, self.timelines[channel.name], windows, pace)

    def _vram_channels(self) -> list[Channel]:
        return [
            channel for channel in self.model.channels if channel.unit == "MB" and channel.device
        ]

    def vram_bytes(self, start_ns: int, end_ns: int) -> int | None:
        peaks = [
            max(series.values)
            for channel in self._vram_channels()
            if (series := self.timelines[channel.name].between(channel, start_ns, end_ns, 2**31))
            and series.values
        ]
        return round(sum(peaks) * figures.MB) if peaks else None

    def _why_no_reading(self, unit: Unit, what: str, since_ns: int) -> str:
        timelines = [self.timelines[c.name] for c in self.model.channels if c.unit == unit]
        if not timelines:
            return f"this machine has no {what} sensor"
        faults = (timeline.fault_between(since_ns, 2**63) for timeline in timelines)
        return next(filter(None, faults), f"no {what} reading fell within the window")
