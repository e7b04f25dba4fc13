"""Add laps up into intervals, few enough that a soak of any length makes a small report."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from accelbench.measure import histogram
from accelbench.report import Lateness
from accelbench.soak_evidence import BUCKET_WIDTH, Interval, Tally

LAP_S = 4.0
_SHORTEST_LAP_S, _FEWEST_LAPS = 0.5, 20
_GROWTH = 0.05
_EVEN_INTERVALS, _FEWEST_EVEN_INTERVALS = 200, 24


def lap_seconds(share_s: float) -> float:
    """`share_s` is one model's part of the duration. A short soak gets shorter laps."""
    return min(LAP_S, max(_SHORTEST_LAP_S, share_s / _FEWEST_LAPS))


def is_full(interval: Interval, own_start_ns: int, duration_s: float, strands: int) -> bool:
    """Intervals lengthen with the model's time under load, since the start changes fastest."""
    even = max(_FEWEST_EVEN_INTERVALS, _EVEN_INTERVALS // strands)
    longest_ns = duration_s / strands / even * 1e9
    return interval.load_ns >= min(own_start_ns * _GROWTH * min(strands, 5), longest_ns)


def add_up(parts: Sequence[Interval]) -> Interval:
    """One interval from several of one strand, in order."""
    paced = [part.lateness for part in parts if part.lateness]
    others = [part.other_cpu_ns for part in parts if part.other_cpu_ns is not None]
    memory = [part.memory_mb for part in parts if part.memory_mb]
    names = dict.fromkeys(name for part in parts for name in part.sensors)
    return replace(
        parts[0],
        load_ns=sum(part.load_ns for part in parts),
        histogram=histogram.merge([part.histogram for part in parts], BUCKET_WIDTH),
        lateness=_add_lateness(paced) if paced else None,
        joules=sum(part.joules for part in parts),
        doubt_joules=sum(part.doubt_joules for part in parts),
        metered_ns=sum(part.metered_ns for part in parts),
        no_power_reason=next(filter(None, (p.no_power_reason for p in reversed(parts))), None),
        chamber_fault=next(filter(None, (p.chamber_fault for p in reversed(parts))), None),
        sensors={
            name: add_tallies([part.sensors[name] for part in parts if name in part.sensors])
            for name in names
        },
        memory_mb=add_tallies(memory) if len(memory) == len(parts) else None,
        growth_mb=sum(part.growth_mb for part in parts),
        growth_ns=sum(part.growth_ns for part in parts),
        checks=sum(part.checks for part in parts),
        wrong=sum(part.wrong for part in parts),
        first_wrong=next((part.first_wrong for part in parts if part.first_wrong), None),
        other_cpu_ns=sum(others) if len(others) == len(parts) else None,
    )


def of_another_process(lap: Interval) -> Interval:
    """Our process's memory is not the model's, and the model's work would count as other work."""
    return replace(lap, memory_mb=None, growth_mb=0.0, growth_ns=0, other_cpu_ns=None)


def tally(values: Sequence[float]) -> Tally:
    return add_tallies([(value, value, value, 1) for value in values])


def add_tallies(parts: Sequence[Tally]) -> Tally:
    least, most = min(part[0] for part in parts), max(part[2] for part in parts)
    count = sum(part[3] for part in parts)
    mean = round(sum(part[1] * part[3] for part in parts) / count, 6)
    return least, min(max(mean, least), most), most, count


def _add_lateness(parts: Sequence[Lateness]) -> Lateness:
    return Lateness(
        rate_hz=parts[0].rate_hz,
        histogram=histogram.merge([part.histogram for part in parts], BUCKET_WIDTH),
        missed=sum(part.missed for part in parts),
    )
