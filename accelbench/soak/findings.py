"""What went wrong in a soak, whether or not a limit forbids it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from accelbench.measure import channels, heat
from accelbench.soak import figures, trends
from accelbench.soak_evidence import SoakEvidence, Strand
from accelbench.soak_report import Finding, Sign, SoakModel, Throttling
from accelbench.wording import count

_CLOCK_FALL = 0.05
_CLOCK_LOW_INTERVALS, _CLOCK_LOW_SHARE = 3, 0.02
_CLOCK_COSTS_PERCENT = 2.0
# Smaller changes come from the room, the warm-up and the process's luck in memory.
_SLOWDOWN_PERCENT = 10.0
_DRIFT_PERCENT, _SURE_DRIFT_PERCENT = 6.0, 2.0
_LEAK_MB = 1.0


class _Seen(NamedTuple):
    sign: Sign
    indices: list[int]
    detail: str


def throttling(strand: Strand, model: SoakModel, evidence: SoakEvidence) -> Throttling | str:
    """Or why there is none. It takes a sensor's word: lost speed alone has many causes."""
    intervals = strand.intervals
    if not intervals:
        return figures.NOT_UNDER_LOAD
    seen = [*_heat(strand, evidence), *_low_clock(strand, evidence)]
    if not seen:
        watched = {
            one.name
            for one in evidence.channels
            if channels.concerns(one, strand.backend.chip)
            if channels.shows_throttling(one)
            or (one.unit == "C" and one.limit)
            or (
                channels.is_cpu_clock(one.name, one.unit)
                and channels.clock_counts(strand.rate_hz, strand.backend.chip)
            )
        }
        if any(watched & one.sensors.keys() for one in intervals):
            return "no sensor showed any"
        return "no sensor here can show it"
    indices = {index for one in seen for index in one.indices}
    first = min(indices)
    signs = list(dict.fromkeys(one.sign for one in seen))
    details = [next(one.detail for one in seen if one.sign == sign) for sign in signs]
    # A brief sign long ago does not explain the speed at the end.
    late = figures.sustained(intervals)
    marked = [intervals[index] for index in indices if index >= len(intervals) - len(late)]
    lasts = 2 * trends.load_ns(marked) >= trends.load_ns(late)
    if lasts and (model.slowdown_percent or 0) >= _CLOCK_COSTS_PERCENT:
        signs.append("throughput_fall")
        details.append(f"speed ended {model.slowdown_percent:.0f}% below the burst")
    following = intervals[first + 1 : first + 2]
    whole_ns = sum(trends.load_ns(other.intervals) for other in evidence.strands)
    marked_ns = trends.load_ns([intervals[index] for index in indices])
    return Throttling(
        began_s=intervals[first].start_ns / 1e9,
        by_s=(following[0].start_ns if following else whole_ns) / 1e9,
        signs=signs,
        time_percent=100 * marked_ns / trends.load_ns(intervals),
        detail="; ".join(details),
    )


def _heat(strand: Strand, evidence: SoakEvidence) -> Iterator[_Seen]:
    intervals = strand.intervals
    cooling = [
        t[2] for one in intervals for n, t in one.sensors.items() if n.startswith(channels.COOLING)
    ]
    judge = partial(heat.alarm, trip_points_count=not cooling or any(cooling))
    for channel in evidence.channels:
        name, is_own = channel.name, channels.concerns(channel, strand.backend.chip)
        if not is_own or channels.shows_under_voltage(channel):
            continue
        peaks = {i: one.sensors[name][2] for i, one in enumerate(intervals) if name in one.sensors}
        if peaks and (worst := judge(channel, max(peaks.values()))):
            marked = [index for index, peak in peaks.items() if judge(channel, peak)]
            yield _Seen(worst.sign, marked, worst.detail)


def _low_clock(strand: Strand, evidence: SoakEvidence) -> Iterator[_Seen]:
    intervals = strand.intervals
    clocks = {
        index: mhz
        for index, one in enumerate(intervals)
        if (mhz := figures.clock_mhz(one, evidence.channels))
    }
    if not clocks or not channels.clock_counts(strand.rate_hz, strand.backend.chip):
        return
    order = list(clocks)
    start_mhz = statistics.median(clocks[i] for i in order[: len(figures.burst(intervals))])
    is_low = [clocks[index] < (1 - _CLOCK_FALL) * start_mhz for index in order]
    stays = [True] * _CLOCK_LOW_INTERVALS
    begin = next((at for at in range(1, len(order)) if is_low[at : at + len(stays)] == stays), None)
    if begin is None:
        return
    low = [order[at] for at in range(begin, len(order)) if is_low[at]]
    slow = [intervals[index] for index in low]
    if (
        trends.load_ns(slow) >= _CLOCK_LOW_SHARE * trends.load_ns(intervals)
        and figures.slower_percent(intervals[: low[0]], slow) >= _CLOCK_COSTS_PERCENT
    ):
        low_mhz = statistics.median(clocks[index] for index in low)
        yield _Seen("clock_fall", low, f"the clock fell from {start_mhz:.0f} to {low_mhz:.0f} MHz")


def find(models: Sequence[SoakModel], evidence: SoakEvidence) -> list[Finding]:
    found = list(_of_the_soak(evidence, sum(model.load_s for model in models)))
    for strand, model in zip(evidence.strands, models, strict=True):
        found += [*_faults(strand, model, evidence), *_lost_speed(strand, model, evidence)]
    return found


def _of_the_soak(evidence: SoakEvidence, load_s: float) -> Iterator[Finding]:
    if hot := evidence.overheat:
        yield Finding(
            code="overheat",
            model=None,
            batch=None,
            at_load_s=load_s,
            detail=f"{hot.channel} reached {hot.temperature_c:.1f} C, and the load was stopped",
            remedy="Improve the cooling, or lower the load with --rate or fewer --threads.",
        )
    crashes = [gap for gap in evidence.gaps if gap.kind == "crash"]
    for name in dict.fromkeys(gap.model for gap in crashes):
        own = [gap for gap in crashes if gap.model == name]
        yield Finding(
            code="crash",
            model=name,
            batch=None,
            at_load_s=own[0].at_load_s,
            detail=f"{count(len(own), 'crash', 'es')}{'; the first' * (len(own) > 1)}: "
            f"{own[0].detail.rstrip('.')}",
            remedy="Look in the kernel's log for lack of memory or low voltage, and try "
            "another version of the runtime.",
        )


def _faults(strand: Strand, model: SoakModel, evidence: SoakEvidence) -> Iterator[Finding]:
    finding = partial(Finding, model=model.name, batch=model.batch)
    if first := next((one for one in strand.intervals if one.wrong), None):
        how = ""
        if off := first.first_wrong:
            by = off.mismatch or f"was off by {off.error:.3g}, where {off.allowed:.3g} is allowed"
            how = f"; in the first, the output {off.output} {by}"
        yield finding(
            code="wrong_output",
            at_load_s=first.start_ns / 1e9,
            detail=f"{model.wrong:,} of {count(model.checks, 'check')} failed{how}",
            remedy="If `bench run` gives right answers when cold, suspect heat, the power "
            "supply, an overclock or the memory.",
        )
    if strand.given_up:
        yield finding(
            code="given_up",
            at_load_s=strand.intervals[-1].start_ns / 1e9 if strand.intervals else 0.0,
            detail=f"it could not go on ({strand.given_up.kind}): "
            f"{strand.given_up.detail.rstrip('.')}",
            remedy="Try the model with `bench run`, at the same batch.",
        )
    growth = model.growth_mb_per_hour
    if growth and growth.low * model.load_s / 2 / 3600 >= _LEAK_MB:
        yield finding(
            code="leak",
            at_load_s=None,
            detail=f"memory kept growing, by {growth.value:,.2f} MB an hour",
            remedy="Soak this model alone to rule out the start of each turn."
            if len(evidence.strands) > 1
            else "Try another version of the runtime, or restart the application at times.",
        )


def _lost_speed(strand: Strand, model: SoakModel, evidence: SoakEvidence) -> Iterator[Finding]:
    """One loss of speed is one finding: throttling, else a drift, else a slowdown."""
    finding = partial(Finding, model=model.name, batch=model.batch)
    intervals, throttled = strand.intervals, model.throttling
    if throttled:
        by_heat = bool({"cooling_state", "trip_point"}.intersection(throttled.signs))
        yield finding(
            code="throttled",
            at_load_s=throttled.began_s,
            detail=throttled.detail,
            remedy="Add a heatsink or a fan, or plan on the sustained figure."
            if by_heat
            else "Check the cooling, the power supply and the power mode."
            if "throttle_flag" in throttled.signs
            else "No sensor blames heat: check the power supply and power mode, then the cooling.",
        )
    if model.slowdown_percent is None:
        return
    processes = figures.processes(strand, evidence)
    drift = trends.drift(intervals, processes)
    worse = bool(
        drift and drift.percent.value >= _DRIFT_PERCENT and drift.percent.low >= _SURE_DRIFT_PERCENT
    )
    explained = throttled is not None and "throughput_fall" in throttled.signs
    warm_s = trends.after(intervals, trends.WARM_UP_SHARE)[0].start_ns / 1e9
    # Throttling that came during the warm-up does not account for a climb after it.
    if drift and worse and not drift.is_step:
        if not (throttled and explained and throttled.began_s > warm_s):
            yield finding(
                code="drift",
                at_load_s=None,
                detail=f"latency rose gradually by {drift.percent.value:.1f}% "
                f"({drift.percent.low:.1f} to {drift.percent.high:.1f})",
                remedy="Compare it with temperature and memory in the report's timeline.",
            )
        return
    noise = trends.slowdown_noise_percent(intervals, processes, drift)
    if explained or not (worse or model.slowdown_percent >= max(_SLOWDOWN_PERCENT, noise)):
        return
    course = trends.after(intervals, trends.WARM_UP_SHARE) if worse else intervals
    index = trends.fall_begins(course)
    lost = figures.slower_percent(course[:index], course[index:])
    yield finding(
        code="slowdown",
        at_load_s=course[index].start_ns / 1e9,
        detail=f"speed fell by {lost if worse else model.slowdown_percent:.0f}% and stayed "
        "down, for no cause that a sensor shows",
        remedy="Look for other work on the machine, a power limit, or throttling by firmware"
        + (", and try another cpufreq governor." if strand.rate_hz else "."),
    )
