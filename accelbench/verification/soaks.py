"""Compute a soak's figures and verdict again from its evidence, and list those that differ.

This shows that a report is self-consistent, not that it is authentic.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from accelbench.measure import pacing
from accelbench.measure.conclude import official_entry
from accelbench.measure.histogram import fills, is_sound
from accelbench.report import Histogram
from accelbench.soak import figures, trends
from accelbench.soak.conclude import conclude_soak
from accelbench.soak_evidence import BUCKET_WIDTH, Interval, SoakEvidence, Strand, Tally
from accelbench.soak_report import Soak, SoakReport
from accelbench.verification.discrepancy import Discrepancy, differences


def verify_soak(report: SoakReport) -> list[Discrepancy]:
    found = [Discrepancy("results", "is not empty, but a soak has none")] * bool(report.results)
    try:
        for key, problem in _verify(report.soak):
            found.append(Discrepancy(f"soak.{key}", problem))
    except (ArithmeticError, ValueError):
        found.append(Discrepancy("soak.evidence", "has values too extreme to compute with"))
    return found


def _verify(soak: Soak) -> Iterator[Discrepancy]:
    yield from _missing_reasons(soak)
    if faults := list(_soundness(soak.evidence)):
        yield from (Discrepancy(f"evidence.{key}", why) for key, why in faults)
        return
    yield from differences(_claims(soak), _claims(conclude_soak(soak.evidence)), "")


def _claims(soak: Soak) -> Any:
    """All but the evidence and the remedies, which are wording."""
    findings = [replace(finding, remedy="") for finding in soak.findings]
    return msgspec.to_builtins(replace(soak, findings=findings, evidence=None))


def _missing_reasons(soak: Soak) -> Iterator[Discrepancy]:
    places: list[tuple[str, Any, list[str]]] = [("", soak, ["gap_s"])]
    places += [(f"models[{i}].", m, figures.null_figures(m)) for i, m in enumerate(soak.models)]
    places += [(f"limits[{i}].", c, ["measured", "passed"]) for i, c in enumerate(soak.limits)]
    places += [(f"evidence.gaps[{i}].", g, ["seconds"]) for i, g in enumerate(soak.evidence.gaps)]
    for place, record, keys in places:
        for key in keys:
            if getattr(record, key) is None and not record.null_reasons.get(key):
                yield Discrepancy(place + key, "is null, with no reason")


def _soundness(evidence: SoakEvidence) -> Iterator[Discrepancy]:
    """Whether the evidence agrees with itself well enough to compute from."""
    whole_ns = sum(trends.load_ns(strand.intervals) for strand in evidence.strands)
    for index, strand in enumerate(evidence.strands):
        for key, why in _strand(strand, whole_ns):
            yield Discrepancy(f"strands[{index}].{key}", why)
    for index, gap in enumerate(evidence.gaps):
        if gap.at_load_s < 0 or (gap.seconds or 0) < 0:
            yield Discrepancy(f"gaps[{index}]", "has a negative time")


def _strand(strand: Strand, whole_ns: int) -> Iterator[Discrepancy]:
    # One that never ran may have had no file to hash.
    known = strand.intervals or strand.model.sha256
    if strand.model.weights != "own" and known and official_entry(strand.model) is None:
        yield Discrepancy("model.sha256", "is not that of the official model of this name")
    earliest_ns = 0
    for index, one in enumerate(strand.intervals):
        place = f"intervals[{index}]"
        if not earliest_ns <= one.start_ns <= whole_ns - one.load_ns:
            yield Discrepancy(f"{place}.start_ns", "does not fit the time under load around it")
        earliest_ns = one.start_ns + one.load_ns
        for key, why in (*_timing(one, strand), *_readings(one)):
            yield Discrepancy(f"{place}.{key}", why)


def _timing(one: Interval, strand: Strand) -> Iterator[Discrepancy]:
    if not _adds_up(one.histogram):
        yield Discrepancy("histogram", "does not add up")
        return
    lateness, calls_ns = one.lateness, one.histogram.total_ns
    if (lateness.rate_hz if lateness else None) != strand.rate_hz:
        yield Discrepancy("lateness", "is not for the strand's rate_hz")
    elif lateness and not (_adds_up(lateness.histogram) and pacing.agrees(lateness, one.histogram)):
        yield Discrepancy("lateness", "does not add up")
    if not fills(one.histogram, one.load_ns, strand.backend, is_paced=bool(lateness)):
        yield Discrepancy("load_ns", f"is {one.load_ns}, but the calls took {calls_ns}")


def _readings(one: Interval) -> Iterator[Discrepancy]:
    if one.wrong > one.checks:
        yield Discrepancy("wrong", f"is {one.wrong}, but there were {one.checks} checks")
    if bool(one.wrong) != (one.first_wrong is not None):
        yield Discrepancy("first_wrong", f"does not go with {one.wrong} wrong outputs")
    if not 0 <= one.joules < math.inf or (one.joules and not one.metered_ns):
        yield Discrepancy("joules", "does not go with metered_ns")
    if one.growth_ns and one.memory_mb is None:
        yield Discrepancy("growth_ns", "does not go with unmeasured memory")
    if one.growth_mb and not one.growth_ns:
        yield Discrepancy("growth_mb", "does not go with growth_ns")
    tallies = {"memory_mb": one.memory_mb} | {f"sensors.{n}": t for n, t in one.sensors.items()}
    for key, tally in tallies.items():
        if tally and not _in_order(tally):
            yield Discrepancy(key, "is not a least, a mean, a most and a count")


def _adds_up(histogram: Histogram) -> bool:
    return (
        BUCKET_WIDTH % histogram.width == 0
        and all(bucket % histogram.width == 0 for bucket in histogram.buckets)
        and is_sound(histogram)
    )


def _in_order(tally: Tally) -> bool:
    least, mean, most, readings = tally
    return -math.inf < least <= mean <= most < math.inf and readings > 0
