"""One model's figures in a soak, computed from its intervals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from accelbench.measure import histogram, rules
from accelbench.measure.channels import is_cpu_clock
from accelbench.measure.pacing import paced_figures
from accelbench.measure.score import NOT_OUR_PROCESS
from accelbench.report import Channel, Paced
from accelbench.soak import trends
from accelbench.soak.intervals import add_up
from accelbench.soak_evidence import CHAMBER_CHANNEL, Interval, SoakEvidence, Strand
from accelbench.soak_report import Column, Memory, SoakModel, SoakPower, Temperature, Timeline

NOT_UNDER_LOAD = "the model has not been under load"
_BURST_NS = 30e9
_SUSTAINED_FROM = 0.75
_FEWEST_TO_COMPARE = 4
_UNMETERED_SHARE = 0.2
_METER_WARM_UP_NS = 10e9
_BETWEEN_READINGS_NS = 2e9
_DIGITS = 5


def summarise(strand: Strand, evidence: SoakEvidence) -> SoakModel:
    """All but `throttling`, which is a finding as well."""
    intervals, name = strand.intervals, evidence.name_of(strand)
    if not intervals:
        reasons = dict.fromkeys(null_figures(SoakModel(name=name, batch=1)), NOT_UNDER_LOAD)
        return SoakModel(name=name, batch=strand.batch, null_reasons=reasons)
    whole, calls = add_up(intervals), trends.calls(intervals)
    drift = trends.drift(intervals, processes(strand, evidence))
    turn_s = evidence.plan.turn_s if len(evidence.strands) > 1 else None
    too_short = "too little time under load to tell"
    # Each is the figure, or the reason why there is none.
    figures: dict[str, Any] = {
        "paced": _paced(whole),
        **_burst_and_sustained(strand, too_short),
        "drift_percent": drift.percent if drift else too_short,
        "growth_mb_per_hour": trends.growth(intervals, processes(strand, evidence), turn_s)
        or "too little time in a settled process to tell",
        "power": _power(strand, whole),
        "temperature": _temperature(intervals, thermometers(evidence))
        or "no temperature sensor gave a reading",
        "chamber": _temperature(intervals, [CHAMBER_CHANNEL])
        or "no chamber temperature was recorded",
        "other_load_cores": _other_load_cores(intervals),
    }
    first, last = intervals[0].memory_mb, intervals[-1].memory_mb
    if first and last and whole.memory_mb:
        figures["memory"] = Memory(first_mb=first[1], last_mb=last[1], max_mb=whole.memory_mb[2])
    else:
        unseen = ("memory", "growth_mb_per_hour", "other_load_cores")
        figures |= dict.fromkeys(unseen, NOT_OUR_PROCESS)
    reasons = {key: why for key, why in figures.items() if isinstance(why, str)}
    return SoakModel(
        name=name,
        batch=strand.batch,
        load_s=whole.load_ns / 1e9,
        calls=calls,
        checks=whole.checks,
        wrong=whole.wrong,
        qps=_qps(intervals, strand.batch),
        latency_ms=histogram.latency_ms(whole.histogram),
        undersampled=[f"p{p}" for p in histogram.PERCENTILES if calls < rules.calls_needed(p)],
        null_reasons=reasons,
        timeline=_timeline(strand, evidence),
        **{key: figure for key, figure in figures.items() if key not in reasons},
    )


def null_figures(model: SoakModel) -> list[str]:
    return [key for key in model.__struct_fields__ if getattr(model, key) is None]


def processes(strand: Strand, evidence: SoakEvidence) -> int:
    """About how many the model has run in: one for each turn, and one more after each gap."""
    turns = 1
    if len(evidence.strands) > 1:
        turns = max(1, round(trends.load_ns(strand.intervals) / 1e9 / evidence.plan.turn_s))
    return turns + sum(gap.model in (None, evidence.name_of(strand)) for gap in evidence.gaps)


def burst(intervals: Sequence[Interval]) -> Sequence[Interval]:
    share = min(trends.WARM_UP_SHARE, _BURST_NS / trends.load_ns(intervals))
    return intervals[: max(1, len(intervals) - len(trends.after(intervals, share)))]


def sustained(intervals: Sequence[Interval]) -> Sequence[Interval]:
    return trends.after(intervals, _SUSTAINED_FROM)


def slower_percent(early: Sequence[Interval], late: Sequence[Interval]) -> float:
    return round(100 * (1 - trends.service_ns(early) / trends.service_ns(late)), 3)


def thermometers(evidence: SoakEvidence) -> list[str]:
    return [c.name for c in evidence.channels if c.unit == "C" and c.name != CHAMBER_CHANNEL]


def clock_mhz(interval: Interval, channels: Sequence[Channel]) -> float | None:
    """Of the fastest kind of core: the others may be idle."""
    names = (channel.name for channel in channels if is_cpu_clock(channel.name, channel.unit))
    return max((interval.sensors[n][1] for n in names if n in interval.sensors), default=None)


def _qps(intervals: Sequence[Interval], batch: int) -> float:
    return batch * trends.calls(intervals) * 1e9 / trends.load_ns(intervals)


def _paced(whole: Interval) -> Paced | str:
    return paced_figures(whole.lateness) if whole.lateness else "no rate was asked for"


def _burst_and_sustained(strand: Strand, why_not: str) -> dict[str, float | str]:
    early, late = burst(strand.intervals), sustained(strand.intervals)
    if len(strand.intervals) < max(_FEWEST_TO_COMPARE, len(early) + len(late)):
        return dict.fromkeys(("burst_qps", "sustained_qps", "slowdown_percent"), why_not)
    return {
        "burst_qps": _qps(early, strand.batch),
        "sustained_qps": _qps(late, strand.batch),
        "slowdown_percent": slower_percent(early, late),
    }


def _is_metered(interval: Interval) -> bool:
    """A meter takes seconds to show a new load, which is much of a short soak."""
    load_ns = interval.load_ns
    spared_ns = max(_UNMETERED_SHARE * load_ns, min(_METER_WARM_UP_NS, load_ns / 2))
    return load_ns - interval.metered_ns <= spared_ns


def _mean_w(interval: Interval) -> float | None:
    if not _is_metered(interval) or interval.joules <= 0:
        return None
    return interval.joules * 1e9 / interval.metered_ns


def _power(strand: Strand, whole: Interval) -> SoakPower | str:
    source, mean_w = strand.power_source, _mean_w(whole)
    share = min(1.0, whole.metered_ns / whole.load_ns)  # The meter also runs between laps.
    if source is None or source.scope is None or not whole.metered_ns:
        return whole.no_power_reason or "no power source"
    if not _is_metered(whole):
        why = f": {whole.no_power_reason}" if whole.no_power_reason else ""
        return f"only {math.floor(100 * share)}% of the time was metered{why}"
    if mean_w is None:
        return f"{source.name} read no energy"
    return SoakPower(
        mean_w=mean_w,
        joules_per_item=mean_w / _qps([whole], strand.batch),
        scope=source.scope,
        source=source.name,
        metered_percent=100 * share,
        uncertainty_percent=100 * whole.doubt_joules / whole.joules,
    )


def _peak(interval: Interval, names: Sequence[str]) -> float | None:
    return max((interval.sensors[n][2] for n in names if n in interval.sensors), default=None)


def _temperature(intervals: Sequence[Interval], names: Sequence[str]) -> Temperature | None:
    found = (
        Temperature(
            channel=name,
            min_c=min(one.sensors[name][0] for one in read),
            max_c=max(one.sensors[name][2] for one in read),
            covered_percent=_covered_percent(intervals, name),
        )
        for name in names
        if (read := [one for one in intervals if name in one.sensors])
    )
    return max(found, key=lambda one: one.max_c, default=None)


def _covered_percent(intervals: Sequence[Interval], name: str) -> float:
    """A short lap may fall between two readings, and that is no hole."""
    runs = itertools.groupby(intervals, lambda one: name in one.sensors)
    holes_ns = (trends.load_ns(list(run)) for was_read, run in runs if not was_read)
    unread_ns = sum(ns for ns in holes_ns if ns > _BETWEEN_READINGS_NS)
    return 100 * (1 - unread_ns / trends.load_ns(intervals))


def _other_load_cores(intervals: Sequence[Interval]) -> float | str:
    known = [one for one in intervals if one.other_cpu_ns is not None]
    if not known:
        return "the system does not say what other work there was"
    return sum(one.other_cpu_ns or 0 for one in known) / trends.load_ns(known)


def _timeline(strand: Strand, evidence: SoakEvidence) -> Timeline:
    def column(figure: Callable[[Interval], float | None]) -> Column:
        values = map(figure, strand.intervals)
        return [None if value is None else float(f"{value:.{_DIGITS}g}") for value in values]

    def chamber_c(one: Interval) -> float | None:
        return one.sensors[CHAMBER_CHANNEL][1] if CHAMBER_CHANNEL in one.sensors else None

    names = thermometers(evidence)
    return Timeline(
        load_s=[round(one.start_ns / 1e9, 2) for one in strand.intervals],
        seconds=[round(one.load_ns / 1e9, 2) for one in strand.intervals],
        qps=column(lambda one: _qps([one], strand.batch)),
        p50_ms=column(lambda one: histogram.percentile_ns(one.histogram, 50) / 1e6),
        p99_ms=column(lambda one: histogram.percentile_ns(one.histogram, 99) / 1e6),
        mean_w=column(_mean_w),
        temperature_c=column(lambda one: _peak(one, names)),
        chamber_c=column(chamber_c),
        cpu_mhz=column(lambda one: clock_mhz(one, evidence.channels)),
        memory_mb=column(lambda one: one.memory_mb[1] if one.memory_mb else None),
    )
