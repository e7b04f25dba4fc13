"""How often a source really has a new reading. It is often read more often than that."""

from __future__ import annotations

import itertools
import statistics

from accelbench.measure.timeline import Timeline
from accelbench.report import Channel

_FEWEST_GAPS = 3
# A run's steps of load alternate long and short gaps, and so stay under this share.
_REGULAR_SHARE = 0.7
_LONGEST_PERIOD_S, _LONGEST_FLICKER_S = 30.0, 2.0
_QUICK_COUNTER_S, _QUICK_COUNTER_PATIENCE_S = 0.05, 0.5


def period_s(channel: Channel, timeline: Timeline) -> float | None:
    """The longest of what was seen and what was declared. None while that cannot be told."""
    spacing_s, gaps = timeline.period_s(), _gaps_s(timeline)
    if spacing_s is None:
        return None
    if channel.unit == "J":  # It must always rise, so each wait counts.
        seen_s = statistics.median(gaps) if gaps else None
    else:
        seen_s = _regular_s(gaps, spacing_s)
        if seen_s and seen_s > _LONGEST_FLICKER_S and len(set(timeline.values)) <= 2:
            seen_s = None  # It only went up and down with the load.
        if seen_s is None:
            seen_s = min(gaps, default=None) if _must_be_seen(channel) else spacing_s
    return None if seen_s is None else max(spacing_s, seen_s, channel.refresh_s or 0)


def is_settled(channel: Channel, timeline: Timeline) -> bool:
    """Whether a measurement need wait no longer to learn the period."""
    if timeline.has_given_up():
        return True
    if len(timeline.t_ns) < _FEWEST_GAPS:
        return False
    if not _must_be_seen(channel) or len(timeline.changes_ns) > _FEWEST_GAPS:
        return True
    is_quick = channel.unit == "J" and (channel.refresh_s or 1) < _QUICK_COUNTER_S
    return is_quick and timeline.t_ns[-1] - timeline.t_ns[0] > _QUICK_COUNTER_PATIENCE_S * 1e9


def _must_be_seen(channel: Channel) -> bool:
    """A battery, say, may show one value for a minute, which would pass for a steady load."""
    return channel.unit == "J" or (channel.must_move and channel.refresh_s is None)


def _gaps_s(timeline: Timeline) -> list[float]:
    return [(late - early) / 1e9 for early, late in itertools.pairwise(timeline.changes_ns)]


def _regular_s(gaps: list[float], spacing_s: float) -> float | None:
    """Where two refreshes happen to agree, the gap is a multiple of the period."""
    if len(gaps) < _FEWEST_GAPS:
        return None
    short = sorted(gaps)[len(gaps) // 4]
    single = [gap for gap in gaps if abs(gap - short) <= max(1.5 * spacing_s, 0.3 * short)]
    if len(single) < _REGULAR_SHARE * len(gaps) or short > _LONGEST_PERIOD_S:
        return None
    return statistics.fmean(single) if statistics.median(single) > 1.5 * spacing_s else spacing_s
