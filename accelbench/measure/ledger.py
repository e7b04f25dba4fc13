"""All the readings since a model began, and the measurements made from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from accelbench.measure import align, energy, figures, refresh, score
from accelbench.measure.channels import is_cpu_clock
from accelbench.measure.timeline import Timeline
from accelbench.messages import (
    BeginModel,
    CloseBatch,
    CloseIdle,
    Fault,
    IdleClosed,
    Pace,
    ReadingsOf,
    Samples,
    Timings,
)
from accelbench.report import Channel, Evidence, Idle, Measurement, PowerTrace, Series, Window

STALLED = "it does not answer; its driver may be stuck, see `dmesg`"
_STATE_READINGS = 16  # Of each channel, as one measurement's evidence.
_LEAST_SHARE_OF_PART = 0.7
_SILENT_NS = 2_500_000_000
_TELEMETRY_PER_CHANNEL = 600
_TELEMETRY_IN_ALL = 12_000
_STATE_FIGURES: dict[str, tuple[str, Callable[[str, str], bool]]] = {
    "max_temperature_c": ("temperature", lambda _, unit: unit == "C"),
    "cpu_mhz": ("CPU clock", is_cpu_clock),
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
        return power is None or refresh.is_settled(power, self.timelines[power.name])

    def pace(self) -> Pace:
        if self.model.power is None:
            return Pace(problem=self.model.no_power_reason)
        if problem := self._contradiction(self.model.power, self._heard_ns - _SILENT_NS, 2**63):
            return Pace(problem=problem)
        return align.pace(self.model.power, self.timelines[self.model.power.name])

    def has_passed(self, window: Window, pace: Pace) -> bool:
        """Whether every sample that the window needs has arrived, or never will."""
        if self._heard_ns < window.end_ns:
            return False
        if self.model.power is None or pace.problem:
            return True
        timeline = self.timelines[self.model.power.name]
        newest_ns = align.newest_ns(self.model.power, timeline, pace)
        return bool(timeline.ending()) or (newest_ns or 0) >= window.end_ns

    def overdue_ns(self, window: Window, pace: Pace) -> int:
        """When a sample, had it been taken, would be too late to bridge the window's end."""
        return window.end_ns + pace.delay_ns + pace.bridge_ns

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
            power = self.trace(timings.windows, request.pace, request.began_ns)
        except align.NoPower as error:
            reasons["power"] = request.pace.problem or request.monitor_problem or str(error)
        during = [
            self.timelines[channel.name].between(channel, start_ns, end_ns, _STATE_READINGS)
            for channel in self.model.channels
            if channel.unit != "MB"
        ]
        faults = {
            series.channel: request.monitor_problem or fault
            for series in during
            if (fault := self._fault(series, start_ns, end_ns))
        }
        for key, (what, is_one) in _STATE_FIGURES.items():
            names = [one.channel for one in during if is_one(one.channel, one.unit)]
            absent = request.monitor_problem or f"this machine has no {what} sensor"
            reasons[key] = next(filter(None, map(faults.get, names)), absent)
        reasons["joules_per_item_above_idle"] = (
            request.idle.why_not or "the load drew no more than idle did, within the uncertainty"
        )
        reasons["vram_mb"] = request.monitor_problem or self._why_no_vram(request.began_ns)
        reasons["other_load_cores"] = "this system does not report its CPU time"
        if not timings.timing.memory_seen:
            unseen = ("rss_mb", "load_peak_mb", "vram_mb", "other_load_cores")
            reasons |= dict.fromkeys(unseen, score.NOT_OUR_PROCESS)
        evidence = Evidence(
            timing=timings.timing,
            power=power,
            vram_bytes=self.vram_bytes(start_ns, end_ns),
            deviation=request.checked.deviation,
            sensors=[series for series in during if series.values],
            faults=faults,
            cool_down=request.cool_down,
        )
        found = figures.summarise(request.batch, timings.windows, evidence, request.idle.idle, {})
        return replace(found, null_reasons={k: reasons[k] for k in figures.null_figures(found)})

    def temperatures(self) -> dict[str, float]:
        timelines = {c.name: self.timelines[c.name] for c in self.model.channels if c.unit == "C"}
        return {
            name: timeline.values[-1]
            for name, timeline in timelines.items()
            if timeline.t_ns and self._heard_ns - timeline.t_ns[-1] < _SILENT_NS
        }

    def telemetry(self) -> list[Series]:
        return [series for series in self._thinned(self.model.sent_ns, 2**63) if series.values]

    def readings(self, window: Window) -> ReadingsOf:
        """Every channel over a window."""
        start_ns, end_ns = window.start_ns, window.end_ns
        every = self._thinned(start_ns, end_ns)
        faults = {one.channel: self._fault(one, start_ns, end_ns) for one in every}
        return ReadingsOf(
            series=[one for one in every if one.values],
            faults={name: fault for name, fault in faults.items() if fault},
        )

    def trace(self, windows: Sequence[Window], pace: Pace, moved_since_ns: int = 0) -> PowerTrace:
        channel = self.model.power
        if channel is None:
            raise align.NoPower(self.model.no_power_reason)
        found = align.trace(channel, self.timelines[channel.name], windows, pace, moved_since_ns)
        if problem := self._contradiction(channel, windows[0].start_ns, windows[-1].end_ns):
            raise align.NoPower(problem)
        return found

    def _thinned(self, start_ns: int, end_ns: int) -> list[Series]:
        channels = self.model.channels
        most = min(_TELEMETRY_PER_CHANNEL, _TELEMETRY_IN_ALL // max(1, len(channels)) + 1)
        return [self.timelines[c.name].between(c, start_ns, end_ns, most) for c in channels]

    def _contradiction(self, whole: Channel, start_ns: int, end_ns: int) -> str | None:
        """Some firmware's platform counter counts far less than the processor within it."""

        def watts(channel: Channel) -> float:
            read = self.timelines[channel.name].between(channel, start_ns, end_ns, 2**31)
            return energy.counted_watts(read) if len(read.t_ns) > 1 else 0.0

        for part in self.model.channels:
            is_inside = part.scope and part.parent == whole.name and part.unit == whole.unit == "J"
            if is_inside and 0 < watts(whole) < _LEAST_SHARE_OF_PART * watts(part):
                return (
                    f"{whole.name} counts less than {part.name}, which it contains; "
                    f'set power.rails = ["{part.name}"]'
                )
        return None

    def _vram_channels(self) -> list[Channel]:
        return [
            channel for channel in self.model.channels if channel.unit == "MB" and channel.device
        ]

    def _why_no_vram(self, since_ns: int) -> str:
        if not (names := [channel.name for channel in self._vram_channels()]):
            return "this machine has no sensor for GPU memory"
        faults = (self.timelines[name].fault_between(since_ns, 2**63) for name in names)
        unheld = f"{', '.join(names)} showed no memory held by the inference process"
        return next(filter(None, faults), unheld)

    def vram_bytes(self, start_ns: int, end_ns: int) -> int | None:
        peaks = [
            max(series.values)
            for channel in self._vram_channels()
            if (series := self.timelines[channel.name].between(channel, start_ns, end_ns, 2**31))
            and series.values
        ]
        return round(sum(peaks) * figures.MB) if peaks else None

    def _fault(self, series: Series, start_ns: int, end_ns: int) -> str | None:
        timeline = self.timelines[series.channel]
        last_ns = timeline.t_ns[-1] if timeline.t_ns else 0
        if fault := timeline.fault_between(min(start_ns, last_ns), end_ns) or timeline.ending():
            return fault
        if end_ns - last_ns > max(_SILENT_NS, align.longest_gap_ns(timeline.period_s() or 0)):
            return f"{series.channel}: {STALLED}"
        if len(series.values) <= (series.unit == "J"):
            return f"too few readings of {series.channel} fell within the window; lengthen it"
        return None
