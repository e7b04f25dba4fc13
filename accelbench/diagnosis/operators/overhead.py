"""Take the profiler's own cost out of the times that it reports."""

from __future__ import annotations

from collections.abc import Sequence

from accelbench.diagnosis.operators import stopwatch
from accelbench.diagnosis.operators.profiling import Profile
from accelbench.operator_evidence import Profiling

# What it costs inside an operator's time, at most, over what it costs between two operators.
_INSIDE_OVER_BETWEEN = 4
_INSIDE_OVER_QUICKEST = 2  # And over the quickest operator's whole time, which holds it too.


def remove(profile: Profile) -> tuple[list[float | None], Profiling]:
    """Each operator's milliseconds, which add up to no more than the plain call.

    The cost is the same for every turn of every operator, so an excess is first taken evenly. What
    is left beyond that is the machine's drift, which slows all in proportion.
    """
    executed, calls, plain_ns, profiled_ns, _, floor_ns = profile
    reported = {n: stopwatch.quick(one.times_ns) for n, one in enumerate(executed) if one.times_ns}
    turns = {index: executed[index].turns for index in reported}
    total_ns = sum(reported.values())
    between_ns = max(0.0, profiled_ns - total_ns) / (sum(turns.values()) or 1)
    is_whole = len(reported) == len(executed)
    excess_ns = total_ns - plain_ns
    if not is_whole:  # The timed ones bear their part of the whole difference.
        part = sum(turns.values()) / sum(one.turns for one in executed)
        excess_ns = max(excess_ns, (profiled_ns - plain_ns) * part)
    by_turn = [(reported[index] / turns[index], turns[index]) for index in reported]
    quickest_ns = min(by_turn, default=(0, 0))[0]
    each_ns = min(
        _level(by_turn, excess_ns),
        _INSIDE_OVER_BETWEEN * between_ns,
        _INSIDE_OVER_QUICKEST * quickest_ns,
    )
    each_ns = max(each_ns, min(floor_ns, quickest_ns))  # Noise may hide the excess.
    own = {index: max(0.0, reported[index] - each_ns * turns[index]) for index in reported}
    scale = min(1.0, plain_ns / (sum(own.values()) or 1))
    kept_ns = scale * sum(own.values())
    profiling = Profiling(
        calls=calls,
        plain_ms=plain_ns / 1e6,
        profiled_ms=profiled_ns / 1e6,
        reported_ms=total_ns / 1e6,
        removed_ms=(total_ns - kept_ns) / 1e6,
        outside_ms=max(0.0, plain_ns - kept_ns) / 1e6 if is_whole else None,
        null_reasons={} if is_whole else {"outside_ms": "not every operator was timed"},
    )
    return [own[n] * scale / 1e6 if n in own else None for n in range(len(executed))], profiling


def _level(each: Sequence[tuple[float, float]], excess: float) -> float:
    """What to take from every turn to remove `excess`, where none can give more than it has."""
    level, turns_left = 0.0, sum(turns for _, turns in each)
    for time, turns in sorted(each):
        if excess <= (time - level) * turns_left:
            return level + max(0.0, excess) / turns_left
        excess -= (time - level) * turns_left
        level, turns_left = time, turns_left - turns
    return level
