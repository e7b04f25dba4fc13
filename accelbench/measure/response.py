"""How a power source answered steps of load, for `bench env --check-power`."""

from __future__ import annotations

import bisect
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from accelbench.measure import align
from accelbench.measure.timeline import Timeline
from accelbench.report import Channel, NullReasons, Record, Scope

_STEADY_SHARE = 0.3  # The end of each phase, by when the source should have settled.
_LEAST_CHANGE = 0.02
_BEGUN, _DONE = 0.15, 0.85  # Shares of the step, chosen to stand clear of noise.


class Response(Record, frozen=True, kw_only=True):
    name: str
    scope: Scope | None
    responds: bool | None = None
    idle_w: float | None = None
    loaded_w: float | None = None
    period_s: float | None = None
    lag_s: float | None = None
    averaging_s: float | None = None
    settles_s: float | None = None  # The longest that it took to show most of a step.
    allowed_s: float | None = None  # The untimed load that a run gives it for that.
    null_reasons: NullReasons = field(default_factory=dict)


class _Watts(NamedTuple):
    t_ns: list[int]
    values: list[float]

    def between(self, start_ns: float, end_ns: float) -> _Watts:
        cut = slice(bisect.bisect_left(self.t_ns, start_ns), bisect.bisect_right(self.t_ns, end_ns))
        return _Watts(self.t_ns[cut], self.values[cut])


def analyse(channel: Channel, timeline: Timeline, edges_ns: Sequence[int]) -> Response:
    """Between `edges_ns` the machine was idle, loaded, idle and so on."""
    found, pace = Response(name=channel.name, scope=channel.scope), align.pace(channel, timeline)
    if pace.problem:
        return _explained(found, pace.problem)
    found = replace(found, period_s=pace.period_s, allowed_s=pace.guard_s)
    watts, phases = _as_watts(channel, timeline), list(itertools.pairwise(edges_ns))
    steady = [watts.between(end - _STEADY_SHARE * (end - start), end) for start, end in phases]
    if not all(part.values for part in steady):
        fault = timeline.fault_between(edges_ns[0], edges_ns[-1])
        return _explained(found, fault or "it gave too few readings; see `bench env --watch`")
    levels = [statistics.fmean(part.values) for part in steady]
    idle_w, loaded_w = statistics.fmean(levels[::2]), statistics.fmean(levels[1::2])
    found = replace(found, idle_w=idle_w, loaded_w=loaded_w)
    # Every loaded phase must stand clear of every idle one, or noise would pass for an answer.
    margin_w = min(levels[1::2]) - max(levels[::2])
    noise_w = statistics.fmean(
        statistics.pstdev(part.values) / math.sqrt(len(set(part.values))) for part in steady
    )
    if margin_w <= max(_LEAST_CHANGE * idle_w, 2 * noise_w, (loaded_w - idle_w) / 3, 0):
        if channel.scope == "accelerator":
            return _explained(found, "the load is on the CPU, which it does not meter")
        why = f"it did not follow steps of {(edges_ns[2] - edges_ns[1]) / 1e9:.0f} s"
        return _explained(replace(found, responds=False), why)
    steps = zip(phases[1:], itertools.pairwise(levels), strict=True)
    begun, done = zip(*(_crossings(watts, *phase, *ends) for phase, ends in steps), strict=True)
    # On average a refresh comes half a period after a change, and is read half a spacing later.
    wait_s = (pace.period_s + pace.spacing_s * pace.is_held) / 2
    ramp_s = (statistics.fmean(done) - statistics.fmean(begun)) / (_DONE - _BEGUN)
    return replace(
        found,
        responds=True,
        lag_s=max(0.0, statistics.fmean(begun) - wait_s - _BEGUN * ramp_s),
        averaging_s=max(0.0, ramp_s - pace.period_s * (channel.unit == "J")),
        settles_s=max(done),
    )


def _explained(found: Response, why: str) -> Response:
    nulls = (key for key in found.__struct_fields__ if getattr(found, key) is None)
    return replace(found, null_reasons={key: why for key in nulls if key != "scope"})


def _as_watts(channel: Channel, timeline: Timeline) -> _Watts:
    if channel.unit == "W":
        return _Watts(list(timeline.t_ns), list(timeline.values))
    readings = zip(timeline.t_ns, timeline.values, strict=True)
    steps = [next(same) for _, same in itertools.groupby(readings, lambda one: one[1])]
    rates = [(b[1] - a[1]) * 1e9 / (b[0] - a[0]) for a, b in itertools.pairwise(steps[1:])]
    return _Watts([t_ns for t_ns, _ in steps[2:]], rates)


def _crossings(
    watts: _Watts, start_ns: int, end_ns: int, before_w: float, after_w: float
) -> tuple[float, float]:
    """Seconds until the readings left the old level for good, and until they neared the new."""
    phase = watts.between(start_ns, end_ns)
    shares = [(value - before_w) / (after_w - before_w) for value in phase.values]
    done = next((i for i, share in enumerate(shares) if share >= _DONE), len(shares) - 1)
    begun = next((i for i in range(done, 0, -1) if shares[i - 1] < _BEGUN), 0)
    return (phase.t_ns[begun] - start_ns) / 1e9, (phase.t_ns[done] - start_ns) / 1e9
