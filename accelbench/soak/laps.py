"""Join each lap to the sensors' readings, in the aggregator.

No lap waits for a reading, so none is lost with a process that dies. Its energy is that of the
load since the last lap's, as far as the meter has reported; the rest falls to the next lap.
"""

from __future__ import annotations

import bisect
from typing import NamedTuple

from msgspec.structs import replace

from accelbench.measure import align, energy, uncertainty
from accelbench.measure.figures import MB
from accelbench.measure.ledger import Ledger
from accelbench.messages import CloseLap, Hottest, Lap
from accelbench.report import Window
from accelbench.soak import intervals
from accelbench.soak_evidence import CHAMBER_CHANNEL, Interval, Tally

_SETTLING_LAPS = 5  # A new process's memory is still finding its level.
_KEPT_NS = 180 * 10**9  # Longer than a meter's greatest lag and averaging together.
_STILL_NS = 120 * 10**9
_VRAM_WITHIN_NS = 2 * 10**9


class _Metered(NamedTuple):
    joules: float = 0.0
    span_ns: int = 0
    doubt_joules: float = 0.0
    why_not: str | None = None


class LapLedger:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._last: Lap | None = None
        self._last_owned_mb = 0.0
        self._load_began_ns = self._metered_until_ns = 0
        self._tallied_until_ns: dict[str, int] = {}
        self._watched_until_ns: dict[str, int] = {}

    def close(self, request: CloseLap) -> Interval:
        lap, window = request.lap, request.lap.window
        follows = self._last is not None and lap.number == self._last.number + 1
        if not follows:
            self._load_began_ns = window.start_ns
            self._tallied_until_ns = {}
        load_ns = window.end_ns - window.start_ns
        vram = self._ledger.vram_bytes(window.end_ns - _VRAM_WITHIN_NS, window.end_ns)
        memory_mb = round((lap.rss_bytes + (vram or 0)) / MB, 4)
        owned_mb = round((lap.owned_bytes + (vram or 0)) / MB, 4)
        settled = follows and lap.number >= _SETTLING_LAPS
        metered = self._meter(window)
        air = self._ledger.timelines[CHAMBER_CHANNEL]
        interval = Interval(
            start_ns=request.start_ns,
            load_ns=load_ns,
            wall_time=request.wall_time,
            histogram=lap.histogram,
            lateness=lap.lateness,
            joules=metered.joules,
            doubt_joules=metered.doubt_joules,
            metered_ns=metered.span_ns,
            no_power_reason=metered.why_not,
            sensors=self._tallies(),
            memory_mb=intervals.tally([memory_mb]),
            growth_mb=owned_mb - self._last_owned_mb if settled else 0.0,
            growth_ns=load_ns if settled else 0,
            checks=lap.checks,
            wrong=len(lap.wrong),
            first_wrong=lap.wrong[0] if lap.wrong else None,
            other_cpu_ns=lap.other_cpu_ns,
            chamber_fault=air.ending() or air.fault_between(window.start_ns, 2**63),
        )
        self._last, self._last_owned_mb = lap, owned_mb
        for timeline in self._ledger.timelines.values():
            timeline.forget_old(window.start_ns - _KEPT_NS)
        return intervals.add_up([interval])

    def hottest(self) -> Hottest:
        peaks = [
            (max(values), channel.name)
            for channel in self._ledger.model.channels
            if channel.unit == "C" and channel.name != CHAMBER_CHANNEL
            if (values := self._unread(channel.name, self._watched_until_ns, 0))
        ]
        if not peaks:
            return Hottest()
        temperature_c, name = max(peaks)
        return Hottest(channel=name, temperature_c=temperature_c)

    def _meter(self, lap: Window) -> _Metered:
        pace, channel = self._ledger.pace(), self._ledger.model.power
        if pace.problem or channel is None:
            return _Metered(why_not=pace.problem)
        timeline = self._ledger.timelines[channel.name]
        newest_ns = align.newest_ns(channel, timeline, pace) or 0
        # Until the guard has passed, the meter still shows some of the time before the load.
        start_ns = max(self._metered_until_ns, self._load_began_ns + round(pace.guard_s * 1e9))
        span = replace(lap, start_ns=start_ns, end_ns=min(lap.end_ns, newest_ns))
        if span.end_ns <= span.start_ns:
            silent = f"{channel.name} gave no reading of the load"
            return _Metered(why_not=timeline.fault_between(newest_ns, 2**63) or silent)
        self._metered_until_ns = span.end_ns
        # Whole watts can hold still for hours under a power cap. Finer ones cannot.
        moved_since_ns = 0 if timeline.values[-1].is_integer() else span.end_ns - _STILL_NS
        try:
            trace = self._ledger.trace([span], replace(pace, min_window_s=0), moved_since_ns)
        except align.NoPower as error:
            return _Metered(why_not=str(error))
        joules, doubt = energy.total_joules(trace, [span]), uncertainty.joules(trace, [span])
        return _Metered(joules, span.end_ns - span.start_ns, doubt)

    def _tallies(self) -> dict[str, Tally]:
        return {
            channel.name: intervals.tally(values)
            for channel in self._ledger.model.channels
            if channel.unit not in ("J", "MB") and channel != self._ledger.model.power
            if (values := self._unread(channel.name, self._tallied_until_ns, self._load_began_ns))
        }

    def _unread(self, name: str, read_until_ns: dict[str, int], at_first_ns: int) -> list[float]:
        timeline = self._ledger.timelines[name]
        first = bisect.bisect_right(timeline.t_ns, read_until_ns.get(name, at_first_ns))
        if values := list(timeline.values[first:]):
            read_until_ns[name] = timeline.t_ns[-1]
        return values
