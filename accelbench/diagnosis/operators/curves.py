"""A diagnosis's record of the board as curves over time, for a trace or a page to draw."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from accelbench.diagnosis_report import Resources
from accelbench.errors import one_line
from accelbench.report import Record, Series

MOST_CHANNELS = 64
_MOST_READINGS = 2000
_OF_USAGE = {
    "own_cores": ("this process", "cores"),
    "waited_cores": ("waiting for a CPU", "cores"),
    "other_cores": ("other processes", "cores"),
    "stolen_cores": ("taken by a hypervisor", "cores"),
    "over_quota_percent": ("over its CPU quota", "%"),
    "major_faults_per_s": ("major page faults", "/s"),
}


class Curve(Record, frozen=True, kw_only=True):
    name: str
    unit: str
    seconds: list[float]
    values: list[float]


def zero_ns(resources: Resources) -> int:
    starts = [one.start_ns for one in resources.slices[:1]]
    return min([*starts, *(one.t_ns[0] for one in resources.series if one.t_ns)], default=0)


def of_slices(resources: Resources) -> Iterator[Curve]:
    """The frame's time first. Each value holds from its slice's start."""
    zero = zero_ns(resources)
    slices = resources.slices[:: math.ceil(len(resources.slices) / _MOST_READINGS) or 1]
    columns = {("frame", "ms"): [one.frame_ms for one in slices]}
    columns |= {own: [getattr(one.usage, key) for one in slices] for key, own in _OF_USAGE.items()}
    for (name, unit), values in columns.items():
        pairs = zip(slices, values, strict=True)
        if points := [((one.start_ns - zero) / 1e9, v) for one, v in pairs if v is not None]:
            yield _curve(name, unit, points)


def of_sensors(resources: Resources) -> Iterator[Curve]:
    zero = zero_ns(resources)
    every = (of_series(one, zero) for one in resources.series[:MOST_CHANNELS])
    return (curve for curve in every if curve.values)


def of_series(series: Series, zero: int) -> Curve:
    readings = list(zip(series.t_ns, series.values, strict=False))
    readings = readings[:: math.ceil(len(readings) / _MOST_READINGS) or 1]
    points = [((t_ns - zero) / 1e9, value) for t_ns, value in readings]
    if series.unit != "J":
        return _curve(series.channel, series.unit, points)
    # A counter's rise between two readings is the mean power there.
    watts = [
        ((early_s + late_s) / 2, (late - early) / (late_s - early_s))
        for (early_s, early), (late_s, late) in itertools.pairwise(points)
        if late_s > early_s and late >= early
    ]
    return _curve(series.channel, "W", watts)


def _curve(name: str, unit: str, points: list[tuple[float, float]]) -> Curve:
    return Curve(
        name=one_line(name[:800], 200),
        unit=unit,
        seconds=[round(seconds, 3) for seconds, _ in points],
        values=[value for _, value in points],
    )
