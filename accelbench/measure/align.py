"""Fit windows to a power source, and cut its readings to the windows."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence

from accelbench.measure import energy
from accelbench.measure.timeline import Timeline
from accelbench.messages import Pace
from accelbench.report import Channel, PowerTrace, Series, Window

UNKNOWN_RESPONSE_S = 3.0
REFRESHES_PER_WINDOW = 5
_MOST_READINGS = 1000  # As evidence, over all of one measurement's windows.
_BUFFERING = (
    "If it works in a terminal, its output is probably buffered: make every stage flush each line"
)


class NoPower(Exception):  # noqa: N818
    """The readings cannot give an honest figure. The message says why."""


def delay_ns(channel: Channel) -> int:
    """How far a reading trails the moment that it describes, as far as is known."""
    return round(((channel.lag_s or 0) + (channel.averaging_s or 0) / 2) * 1e9)


def longest_gap_ns(period_s: float) -> int:
    """A straight line may bridge one lost reading, or half a second."""
    return round(max(2.5 * period_s, 0.5) * 1e9)


def pace(channel: Channel, timeline: Timeline) -> Pace:
    period_s = timeline.period_s()
    if ending := timeline.ending():
        return Pace(problem=ending)
    if period_s is None:
        silence = f"{channel.name} has given too few readings to use. {_BUFFERING}"
        return Pace(problem=timeline.faults[-1].reason if timeline.faults else silence)
    guard_s = (channel.lag_s or 0) + (channel.averaging_s or 0) + period_s
    if channel.lag_s is None or channel.averaging_s is None:
        guard_s = max(guard_s, UNKNOWN_RESPONSE_S)
    return Pace(period_s=period_s, guard_s=guard_s, min_window_s=REFRESHES_PER_WINDOW * period_s)


def trace(
    channel: Channel, timeline: Timeline, windows: Sequence[Window], paced: Pace
) -> PowerTrace:
    if paced.problem:
        raise NoPower(paced.problem)
    assert channel.scope is not None
    most = max(8, _MOST_READINGS // len(windows))
    found = PowerTrace(
        source=channel.name,
        scope=channel.scope,
        method="counter" if channel.unit == "J" else "integrated",
        delay_ns=delay_ns(channel),
        per_window=[_thin(_cut(channel, timeline, window, paced), most) for window in windows],
    )
    if energy.total_joules(found, windows) <= 0:
        raise NoPower(f"{channel.name} counted no energy")
    return found


def _cut(channel: Channel, timeline: Timeline, window: Window, paced: Pace) -> Series:
    """The readings from the last before the window to the first after it."""
    if window.end_ns - window.start_ns < paced.min_window_s * 1e9:
        raise NoPower(f"the window spanned under five readings of {channel.name}")
    delay = delay_ns(channel)
    start_ns, end_ns = window.start_ns + delay, window.end_ns + delay
    first = bisect.bisect_right(timeline.t_ns, start_ns) - 1
    last = bisect.bisect_left(timeline.t_ns, end_ns)
    if first < 0 or last == len(timeline.t_ns):
        since_ns = timeline.t_ns[-1] if first >= 0 else 0
        edge = "began after the window did" if first < 0 else "stopped before the window ended"
        raise NoPower(
            timeline.ending()
            or timeline.fault_between(since_ns, end_ns + longest_gap_ns(paced.period_s))
            or f"the readings of {channel.name} {edge}: it stalled. {_BUFFERING}"
        )
    t_ns, values = timeline.t_ns[first : last + 1], timeline.values[first : last + 1]
    gaps = list(itertools.pairwise(t_ns))
    if channel.unit == "J":
        if fault := timeline.fault_between(t_ns[0], t_ns[-1]):
            raise NoPower(fault)
        _require_rising(channel, t_ns, values, longest_gap_ns(paced.period_s))
        gaps = [gaps[0], gaps[-1]]  # A counter misses nothing in between.
    early, late = max(gaps, key=lambda gap: gap[1] - gap[0])
    if late - early > longest_gap_ns(paced.period_s):
        cause = timeline.fault_between(early, late) or "it stalled"
        raise NoPower(f"{channel.name} has a hole of {(late - early) / 1e9:.1f} s: {cause}")
    zero = values[0] if channel.unit == "J" else 0.0
    return Series(
        channel=channel.name,
        unit=channel.unit,
        t_ns=[stamp - delay for stamp in t_ns],
        values=[round(value - zero, 9) for value in values],
    )


def _require_rising(
    channel: Channel, t_ns: Sequence[int], joules: Sequence[float], longest_ns: int
) -> None:
    rose_ns = t_ns[0]
    for stamp, (before, now) in zip(t_ns[1:], itertools.pairwise(joules), strict=True):
        if now < before:
            raise NoPower(f"the counter {channel.name} restarted during the window")
        if now > before:
            rose_ns = stamp
        elif stamp - rose_ns >= longest_ns:
            raise NoPower(f"the counter {channel.name} is frozen")


def _thin(series: Series, most: int) -> Series:
    """Too many readings are kept as a running total, which thins without losing energy."""
    count = len(series.t_ns)
    if count <= most:
        return series
    totals = (
        series.values if series.unit == "J" else energy.running_joules(series.t_ns, series.values)
    )
    kept = sorted({0, *range(1, count, -(-count // most)), count - 2, count - 1})
    return Series(
        channel=series.channel,
        unit="J",
        t_ns=[series.t_ns[index] for index in kept],
        values=[round(totals[index], 9) for index in kept],
    )
