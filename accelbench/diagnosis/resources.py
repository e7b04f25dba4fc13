"""The slow stretches of a window, and which of the board's signals moved with them."""

from __future__ import annotations

import bisect
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelbench.diagnosis_evidence import Case, Observation, Slice
from accelbench.diagnosis_report import Relation, Resources, Stretch
from accelbench.measure import channels
from accelbench.report import Channel, Series

OTHERS, STOLEN, QUOTA, FAULTS = "cpu:others", "cpu:stolen", "cpu:over-quota", "faults:major"

_SLOW = 1.15  # Times the usual frame.
_LEAST_SLICES = 3  # Both slow and not, or a relation could well be chance.
_LEAST_CORRELATION = 0.6
_NEAR_NS = 1_500_000_000
# By unit, the least harmful move: as an amount, and as a share of the usual reading.
_LEAST_MOVE: dict[str, tuple[float, float]] = {
    "cores": (0.2, 0),
    "%": (10, 0),
    "C": (5, 0),
    "state": (0.5, 0),
    "MHz": (0, 0.08),
    "MB/s": (0, 0.2),
    "/s": (20, 0),
}
_OF_USAGE = {
    OTHERS: ("other_cores", "cores"),
    STOLEN: ("stolen_cores", "cores"),
    QUOTA: ("over_quota_percent", "%"),
    FAULTS: ("major_faults_per_s", "/s"),
}
# The slices' own counts are finer than the first, and the second rises with our own threads too.
_SUPERSEDED = ("load:others", "pressure:cpu")


class _Signal(NamedTuple):
    name: str
    unit: str
    values: list[float | None]  # For each slice.


def record(case: Case, observed: Observation) -> Resources:
    slices = observed.slices
    usual_ms = sorted(one.frame_ms for one in slices)[len(slices) // 4]
    slow = [one.frame_ms > _SLOW * usual_ms for one in slices]
    lost_ms = sum(
        (one.frame_ms - usual_ms) * one.frames for one in itertools.compress(slices, slow)
    )
    unnamed = "a daemon names no process to its clients; diagnose on the board, with --private"
    return Resources(
        slices=slices,
        usage=observed.usage,
        processes=observed.processes,
        channels=case.channels,
        series=case.series,
        unread=case.unread,
        usual_frame_ms=usual_ms,
        stretches=list(_stretches(slices, slow, usual_ms)),
        stretches_percent=100 * lost_ms * 1e6 / max(1, observed.frames.total_ns),
        relations=[
            relation
            for signal in _signals(case, slices)
            if (relation := _relation(signal, slices, slow))
        ],
        null_reasons={"processes": unnamed} if observed.processes is None else {},
    )


def own_channels(case: Case) -> dict[str, Channel]:
    return {one.name: one for one in case.channels if channels.concerns(one, case.backend.chip)}


def _stretches(slices: Sequence[Slice], slow: Sequence[bool], usual_ms: float) -> Iterator[Stretch]:
    for is_slow, pairs in itertools.groupby(zip(slices, slow, strict=True), lambda pair: pair[1]):
        if is_slow:
            run = [one for one, _ in pairs]
            mean_ms = sum(one.frame_ms * one.frames for one in run) / sum(one.frames for one in run)
            yield Stretch(
                start_ns=run[0].start_ns,
                end_ns=run[-1].end_ns,
                slower_percent=100 * (mean_ms / max(usual_ms, 1e-6) - 1),
            )


def _signals(case: Case, slices: Sequence[Slice]) -> Iterator[_Signal]:
    for name, (key, unit) in _OF_USAGE.items():
        yield _Signal(name, unit, [getattr(one.usage, key) for one in slices])
    own = own_channels(case)
    for series in case.series:
        if series.channel in own and series.unit != "J" and series.channel not in _SUPERSEDED:
            yield _Signal(series.channel, series.unit, [_during(series, one) for one in slices])


def _during(series: Series, part: Slice) -> float | None:
    """The mean of the readings in a slice, or else the nearest."""
    first = bisect.bisect_left(series.t_ns, part.start_ns)
    last = bisect.bisect_right(series.t_ns, part.end_ns)
    if first < last:
        return statistics.fmean(series.values[first:last])
    middle_ns = (part.start_ns + part.end_ns) // 2
    # A reading of pressure tells of the time since the one before.
    earliest = first if series.channel.startswith("pressure:") else max(0, first - 1)
    around = range(earliest, min(first + 1, len(series.t_ns)))
    near = min(around, key=lambda index: abs(series.t_ns[index] - middle_ns), default=None)
    if near is None or abs(series.t_ns[near] - middle_ns) > _NEAR_NS:
        return None
    return series.values[near]


def _relation(signal: _Signal, slices: Sequence[Slice], slow: Sequence[bool]) -> Relation | None:
    rows = [
        (value, one.frame_ms, is_slow)
        for value, one, is_slow in zip(signal.values, slices, slow, strict=True)
        if value is not None
    ]
    if not rows:
        return None
    values = [value for value, _, _ in rows]
    inside = [value for value, _, is_slow in rows if is_slow]
    outside = [value for value, _, is_slow in rows if not is_slow]
    when_slow = otherwise = correlation = None
    explains = False
    if inside and outside:
        when_slow, otherwise = statistics.fmean(inside), statistics.fmean(outside)
        if min(values) < max(values):
            correlation = statistics.correlation(values, [frame_ms for _, frame_ms, _ in rows])
        if correlation and signal.unit in _LEAST_MOVE:
            harmful = -1 if signal.unit == "MHz" else 1
            amount, share = _LEAST_MOVE[signal.unit]
            explains = (
                min(len(inside), len(outside)) >= _LEAST_SLICES
                and harmful * correlation >= _LEAST_CORRELATION
                and harmful * (when_slow - otherwise) >= amount + share * otherwise
            )
    return Relation(
        signal=signal.name,
        unit=signal.unit,
        mean=statistics.fmean(values),
        min=min(values),
        max=max(values),
        when_slow=when_slow,
        otherwise=otherwise,
        correlation=correlation,
        explains=explains,
    )
