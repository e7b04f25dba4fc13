"""From a soak's evidence to its figures, its warnings and its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator

from msgspec.structs import replace

from accelbench import wording
from accelbench.analysis import backend_advice
from accelbench.measure.channels import UNDER_VOLTAGE
from accelbench.measure.power_source import TURNED_OFF
from accelbench.report import Advice
from accelbench.soak import figures, findings, limits, trends
from accelbench.soak_evidence import CHAMBER_CHANNEL, SoakEvidence, Strand
from accelbench.soak_report import Soak, SoakModel

_BUSY_CORES = 0.15
_BUSY_SHARE_OF_THREADS = 0.05
_BUSY_SHARE_OF_TIME = 0.05
_ENOUGH_PERCENT = 90


def conclude_soak(evidence: SoakEvidence) -> Soak:
    models = [_model(strand, evidence) for strand in evidence.strands]
    found = findings.find(models, evidence)
    checks = limits.check_limits(models, evidence)
    gaps = evidence.gaps
    untimed = sum(gap.seconds is None for gap in gaps)
    pairs = zip(evidence.strands, models, strict=True)
    has_chamber = any(channel.name == CHAMBER_CHANNEL for channel in evidence.channels)
    return Soak(
        verdict=limits.decide(models, found, checks, evidence),
        load_s=sum(trends.load_ns(strand.intervals) for strand in evidence.strands) / 1e9,
        crashes=limits.crashes(evidence),
        gaps=len(gaps),
        gap_s=None if untimed else math.fsum(gap.seconds or 0 for gap in gaps),
        findings=found,
        limits=checks,
        warnings=list(
            dict.fromkeys(a for s, m in pairs if s.intervals for a in _warnings(s, m, has_chamber))
        ),
        models=models,
        null_reasons={"gap_s": f"{wording.count(untimed, 'gap')} of unknown length"}
        if untimed
        else {},
        evidence=evidence,
    )


def _model(strand: Strand, evidence: SoakEvidence) -> SoakModel:
    model = figures.summarise(strand, evidence)
    throttling = findings.throttling(strand, model, evidence)
    if isinstance(throttling, str):
        return replace(model, null_reasons=model.null_reasons | {"throttling": throttling})
    return replace(model, throttling=throttling)


def _warnings(strand: Strand, model: SoakModel, has_chamber: bool) -> Iterator[Advice]:
    if strand.disclosure:
        yield from backend_advice.of_disclosure(strand.backend, strand.disclosure)
    if not model.checks:
        yield Advice(
            code="unchecked",
            message=f"The answers of {model.name} were not checked: "
            f"{strand.unchecked or 'no check has been made'}.",
            remedy="Confirm them another way before relying on this soak.",
        )
    if (why := model.null_reasons.get("power", TURNED_OFF)).startswith("no power source"):
        yield Advice(
            code="no_power",
            message="No power source covers this soak.",
            remedy="Give --power-command a line that prints watts; `bench env` says why "
            "each built-in sensor has none.",
        )
    elif why != TURNED_OFF:
        yield Advice(
            code="power_lost",
            message=f"Power is missing for {model.name}: {why}.",
            remedy="Try the source with `bench env`, giving it the same --power-command if any.",
        )
    if model.temperature is None:
        yield Advice(
            code="no_temperature",
            message="No temperature was read, so heat can neither be seen nor stop the load.",
            remedy="`bench env` says why.",
        )
    for one in strand.intervals:
        if dips := [
            n for n, tally in one.sensors.items() if n.startswith(UNDER_VOLTAGE) and tally[2]
        ]:
            yield Advice(
                code="under_voltage",
                message=f"The device was short of voltage: {dips[0]} was first raised after "
                f"{wording.span(one.start_ns / 1e9)} under load.",
                remedy="Use a stronger supply and a short, thick cable.",
            )
            break
    faults = [one.chamber_fault for one in strand.intervals if one.chamber_fault]
    covered = model.chamber.covered_percent if model.chamber else 0
    if has_chamber and (covered == 0 or (faults and covered < _ENOUGH_PERCENT)):
        yield Advice(
            code="chamber_lost",
            message=f"The chamber's temperature covers {covered:.0f}% of the time of {model.name}: "
            f"{faults[-1] if faults else 'its command printed nothing'}.",
            remedy="Try the command in a shell: it must keep printing degrees Celsius.",
        )
    threads = strand.backend.threads * strand.backend.streams
    allowed = max(_BUSY_CORES, _BUSY_SHARE_OF_THREADS * threads)
    busy = [one for one in strand.intervals if (one.other_cpu_ns or 0) > allowed * one.load_ns]
    if (share := trends.load_ns(busy) / trends.load_ns(strand.intervals)) >= _BUSY_SHARE_OF_TIME:
        cores = sum(one.other_cpu_ns or 0 for one in busy) / trends.load_ns(busy)
        yield Advice(
            code="busy_machine",
            message=f"The machine was busy: other work took {cores:.1f} cores "
            f"for {share:.0%} of the time of {model.name}.",
            remedy="Stop the other work (see `top`; on a VM it may be the host's) and soak again.",
        )
    if model.paced and model.paced.missed_deadlines:
        yield Advice(
            code="missed_deadlines",
            message=f"{model.name} missed {model.paced.missed_deadlines:,} of "
            f"{wording.count(model.calls, 'deadline')}.",
            remedy="Lower --rate if every frame counts.",
        )
