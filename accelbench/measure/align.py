"""Fit windows to a power source, and cut its readings to the windows."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from functools import partial
from math import inf

from msgspec.structs import replace

from accelbench.measure import energy, refresh
from accelbench.measure.power_source import COMMAND_CHANNEL
from accelbench.measure.timeline import Timeline
from accelbench.measure.uncertainty import resolution_w
from accelbench.messages import Pace
from accelbench.report import Channel, PowerTrace, Series, Window

UNKNOWN_RESPONSE_S = 3.0
REFRESHES_PER_WINDOW = 5
FROZEN_COUNTER = "the counter is frozen, as in most virtual machines and any replay; use a meter"
_STALE_STEPS_PER_WINDOW = 60  # So that a counter's stale edges cost under 2%.
_MOST_READINGS = 1000  # As evidence, over all of one measurement's windows.
_BUFFERING = (
    "If it works in a terminal, its output is probably buffered: make every stage flush each line"
)


class NoPower(Exception):  # noqa: N818
    """The readings cannot give an honest figure. The message says why."""


def longest_gap_ns(period_s: float) -> int:
    """A straight line may bridge one lost reading, or half a second."""
    return round(max(2.5 * period_s, 0.5) * 1e9)


def pace(channel: Channel, timeline: Timeline) -> Pace:
    spacing_s, period_s = timeline.period_s(), refresh.period_s(channel, timeline)
    if ending := timeline.ending():
        return Pace(problem=ending)
    if spacing_s is None:
        silence = f"{channel.name} has given too few readings to use. {_stall_remedy(channel)}"
        return Pace(problem=timeline.faults[-1].reason if timeline.faults else silence)
    if period_s is None:
        return Pace(problem=timeline.fault_between(0, 2**63) or _frozen(channel))
    found = Pace(period_s=period_s, spacing_s=spacing_s)
    lag_s, averaging_s = channel.lag_s or 0, channel.averaging_s or 0
    guard_s, delay_s = _response_s(channel, period_s), lag_s + averaging_s / 2
    bridge_ns = longest_gap_ns(period_s)
    if found.is_held and channel.unit == "J":
        # A step that cannot be timed is passed over, so the load must reach that much further.
        guard_s += 2 * period_s
        bridge_ns += round(period_s * 1e9)
    elif found.is_held:
        delay_s += (period_s - spacing_s) / 2
    return replace(
        found,
        delay_ns=round(delay_s * 1e9),
        bridge_ns=bridge_ns,
        guard_s=guard_s,
        min_window_s=max(
            REFRESHES_PER_WINDOW * period_s, _STALE_STEPS_PER_WINDOW * _step_s(channel, found)
        ),
    )


def trace(
    channel: Channel,
    timeline: Timeline,
    windows: Sequence[Window],
    paced: Pace,
    moved_since_ns: int = 0,
) -> PowerTrace:
    """A live sensor that has held still since `moved_since_ns`, before the load, is frozen."""
    if paced.problem:
        raise NoPower(paced.problem)
    assert channel.scope is not None
    has_moved = timeline.changes_ns and timeline.changes_ns[-1] >= moved_since_ns
    if channel.must_move and not has_moved and any(one.iterations for one in windows):
        raise NoPower(_frozen(channel))
    most = max(8, _MOST_READINGS // len(windows))
    cuts = [_cut(channel, timeline, window, paced) for window in windows]
    is_counter = channel.unit == "J"
    doubt_s = _response_s(channel, paced.period_s) - (channel.lag_s or 0)
    found = PowerTrace(
        source=channel.name,
        scope=channel.scope,
        method="counter" if is_counter else "integrated",
        delay_ns=paced.delay_ns,
        per_window=[_thin(cut, most) for cut in cuts],
        period_ns=round(paced.period_s * 1e9),
        doubt_ns=round(doubt_s / 2 * 1e9),
        step_ns=round(_step_s(channel, paced) * 1e9),
        resolution_w=0.0 if is_counter else resolution_w(v for cut in cuts for v in cut.values),
    )
    if energy.total_joules(found, windows) <= 0:
        raise NoPower(_frozen(channel))
    return found


def newest_ns(channel: Channel, timeline: Timeline, paced: Pace) -> int | None:
    """The latest moment that the readings so far describe."""
    usable = (
        i for i in reversed(range(len(timeline.t_ns))) if _is_usable(channel, timeline, paced, i)
    )
    return next((timeline.t_ns[index] - paced.delay_ns for index in usable), None)


def is_known(channel: Channel) -> bool:
    return channel.lag_s is not None and channel.averaging_s is not None


def _response_s(channel: Channel, period_s: float) -> float:
    """How long a step of load may take to show in full."""
    lag_s = channel.lag_s or 0
    told_s = lag_s + (channel.averaging_s or 0) + period_s
    return told_s if is_known(channel) else max(told_s, UNKNOWN_RESPONSE_S, lag_s + 2 * period_s)


def _step_s(channel: Channel, paced: Pace) -> float:
    """How long ago a counter may have taken the step that a reading shows."""
    if channel.unit != "J":
        return 0.0
    return paced.spacing_s if paced.is_held else min(channel.refresh_s or inf, paced.spacing_s)


def _is_usable(channel: Channel, timeline: Timeline, paced: Pace, index: int) -> bool:
    """A counter that is held is true only as it steps, and only if that moment is known."""
    if channel.unit != "J" or not paced.is_held:
        return True
    return (
        index > 0
        and timeline.values[index] != timeline.values[index - 1]
        and timeline.t_ns[index] - timeline.t_ns[index - 1] < 1.5 * paced.spacing_s * 1e9
    )


def _frozen(channel: Channel) -> str:
    if channel.unit == "J":
        return f"{channel.name}: {FROZEN_COUNTER}"
    return (
        f"{channel.name} is frozen or too slow: its reading does not change. Try it with "
        "`bench env --check-power`, or use a meter"
    )


def _stall_remedy(channel: Channel) -> str:
    return _BUFFERING if channel.name == COMMAND_CHANNEL else "See `bench env --watch`"


def _cut(channel: Channel, timeline: Timeline, window: Window, paced: Pace) -> Series:
    """The readings from the last before the window to the first after it."""
    if window.end_ns - window.start_ns < paced.min_window_s * 1e9:
        raise NoPower(f"the window spanned under five readings of {channel.name}")
    start_ns, end_ns = window.start_ns + paced.delay_ns, window.end_ns + paced.delay_ns
    longest_ns, count = paced.bridge_ns, len(timeline.t_ns)
    is_usable = partial(_is_usable, channel, timeline, paced)
    before = reversed(range(bisect.bisect_right(timeline.t_ns, start_ns)))
    after = range(bisect.bisect_left(timeline.t_ns, end_ns), count)
    first, last = next(filter(is_usable, before), None), next(filter(is_usable, after), None)
    if first is None or last is None:
        since_ns = 0 if first is None else min(timeline.t_ns[-1], end_ns)
        edge = "began after the window did" if first is None else "stopped before the window ended"
        raise NoPower(
            timeline.ending()
            or timeline.fault_between(since_ns, end_ns + longest_ns)
            or (_frozen(channel) if first is not None and after else None)
            or f"the readings of {channel.name} {edge}: it stalled. {_stall_remedy(channel)}"
        )
    kept = list(filter(is_usable, range(first, last + 1)))
    t_ns, values = [timeline.t_ns[i] for i in kept], [timeline.values[i] for i in kept]
    gaps = list(itertools.pairwise(t_ns))
    if channel.unit == "J":
        if fault := timeline.fault_between(t_ns[0], t_ns[-1]):
            raise NoPower(fault)
        _require_rising(channel, timeline, range(first, last + 1), longest_ns)
        gaps = [gaps[0], gaps[-1]]  # A counter misses nothing in between.
    early, late = max(gaps, key=lambda gap: gap[1] - gap[0])
    if late - early > longest_ns:
        cause = timeline.fault_between(early, late) or "it stalled"
        raise NoPower(f"{channel.name} has a hole of {(late - early) / 1e9:.1f} s: {cause}")
    zero = values[0] if channel.unit == "J" else 0.0
    return Series(
        channel=channel.name,
        unit=channel.unit,
        t_ns=[stamp - paced.delay_ns for stamp in t_ns],
        values=[round(value - zero, 9) for value in values],
    )


def _require_rising(channel: Channel, timeline: Timeline, span: range, longest_ns: int) -> None:
    rose_ns = timeline.t_ns[span[0]]
    for index in span[1:]:
        gain = timeline.values[index] - timeline.values[index - 1]
        if gain < 0:
            raise NoPower(f"the counter {channel.name} restarted during the window; measure again")
        if gain > 0:
            rose_ns = timeline.t_ns[index]
        elif timeline.t_ns[index] - rose_ns >= longest_ns:
            raise NoPower(_frozen(channel))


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
