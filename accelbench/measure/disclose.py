"""From what a backend says to what a result discloses, and what `--strict` refuses."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, replace

from accelbench.backend_findings import Findings
from accelbench.backends.registry import KINDS
from accelbench.errors import one_line
from accelbench.job import BackendChoice
from accelbench.measure import precision
from accelbench.messages import Prepared
from accelbench.redact import without_secrets
from accelbench.report import (
    Backend,
    Conversion,
    Disclosure,
    Footprint,
    GivenArtifact,
    Measurement,
    Placement,
    Reason,
    Result,
)

_MB = 2**20
_UNPREPARED, _NOT_RUN = "the model was not prepared", "the model did not run"
_UNTOLD = "this backend does not tell"
_NODES_NAMED = 6


def merged(earlier: Findings | None, later: Findings) -> Findings:
    """A trial tells what only a profile can; a measurement, what that process really did."""
    if earlier is None:
        return later
    told = {key: value for key, value in asdict(later).items() if value is not None}
    told["settings"] = later.settings or earlier.settings
    told["fallbacks"] = list(dict.fromkeys((*earlier.fallbacks, *later.fallbacks)))
    told["unknown"] = earlier.unknown | later.unknown
    return replace(earlier, **told)


def describe_backend(
    choice: BackendChoice, prepared: Prepared | None, findings: Findings | None, self_timed: bool
) -> Backend:
    asked = Backend(
        name=choice.name,
        version=None,
        device=choice.device,
        precision=None,
        threads=choice.threads or 1,
        streams=choice.streams,
        null_reasons=dict.fromkeys(("version", "precision"), _UNPREPARED),
    )
    if prepared is None:
        return asked
    found, device = findings or Findings(), prepared.runtime.backend.device
    ran = precision.narrowest(prepared.precision, found.computed_in)
    hardware = found.hardware or prepared.runtime.hardware
    return replace(
        asked,
        version=prepared.runtime.identity.version,
        device=device,
        precision=ran,
        threads=found.threads or asked.threads,
        computed_in=None if found.computed_in == ran else found.computed_in,
        hardware=None if hardware == device else hardware,
        self_timed=self_timed,
        null_reasons={},
    )


def disclosure(
    choice: BackendChoice, prepared: Prepared | None, findings: Findings | None
) -> Disclosure:
    found = findings or Findings()
    steps = prepared.artifact.steps if prepared else []
    settings, conversions = found.settings, [_sentence(one) for one in steps]
    artifacts = _artifacts(prepared) if prepared else []
    conversions += [f"{one.name} ({one.sha256[:8]}) was converted elsewhere" for one in artifacts]
    if prepared and findings and choice.python:
        settings = settings | {"python": prepared.runtime.python_version}
    replaced = None
    if prepared and found.operators is not None:
        replaced = dict(Counter(prepared.operators) - Counter(found.operators))
        casts = found.operators.get("Cast", 0) - prepared.operators.get("Cast", 0)
        if casts > 0 and found.computed_in == "fp32" != prepared.precision:
            conversions.append(f"the runtime added {casts} casts, to compute in fp32")
    why = _UNTOLD if findings else _NOT_RUN
    reasons = {} if prepared else {"operators_in_model": _UNPREPARED}
    for key, source in (
        ("operators_run", "operators"),
        ("replaced", "operators"),
        ("fusions", "fusions"),
        ("placement", "placement"),
    ):
        if getattr(found, source) is None:
            reasons[key] = found.unknown.get(source, why)
    options = (prepared.runtime.backend if prepared else choice).options
    return Disclosure(
        settings=settings,
        conversions=conversions,
        operators_in_model=prepared.operators if prepared else None,
        operators_run=found.operators,
        options={key: _masked(key, value) for key, value in options.items()},
        steps=steps,
        precision_of_model=prepared.source_precision if prepared else None,
        precision_asked=choice.precision,
        strict=choice.strict,
        fusions=found.fusions,
        replaced=replaced,
        placement=found.placement,
        fallbacks=found.fallbacks,
        browser=found.browser,
        footprint=_static_footprint(prepared),
        artifacts=artifacts,
        untried=choice.name in KINDS and not KINDS[choice.name].device(choice).run_on_hardware,
        null_reasons=reasons,
    )


def objection(prepared: Prepared, findings: Findings) -> Reason | None:
    """Why it must not be measured like this, under the name of the device that was asked for."""
    choice, placement = prepared.runtime.backend, findings.placement
    problems = []
    if placement and placement.cpu_operators and not placement.device_nodes:
        problems.append(f"{choice.label} took no node: {left_on_cpu(placement)}")
    elif choice.strict:
        if placement and placement.cpu_operators:
            problems.append(left_on_cpu(placement))
        if placement is None and (findings.hardware or prepared.runtime.hardware) != "cpu":
            why = findings.unknown.get("placement", _UNTOLD)
            problems.append(f"it is not known where the nodes run ({why})")
        problems += findings.fallbacks
        wanted = choice.precision or prepared.precision
        ran = precision.narrowest(prepared.precision, findings.computed_in)
        if actual := {ran, findings.computed_in or ran} - {wanted}:
            problems.append(f"it runs in {' and '.join(sorted(actual))}, not {wanted}")
        problems[:1] = [f"--strict refuses it: {first}" for first in problems[:1]]
    detail = one_line("; ".join(problems), 800)
    return Reason(kind="unsupported", detail=detail) if problems else None


def left_on_cpu(placement: Placement) -> str:
    count = sum(placement.cpu_operators.values())
    named = placement.cpu_nodes[:_NODES_NAMED]
    if count > len(named):
        named = [counted(placement.cpu_operators)]
    stays = "1 node stays" if count == 1 else f"{count} nodes stay"
    parts = f"{placement.partitions} partition{'s' * (placement.partitions != 1)}"
    rest = f", and the rest is in {parts}" * bool(placement.device_nodes)
    return f"{stays} on the CPU ({', '.join(named)}){rest}"


def counted(operators: Mapping[str, int], most: int = 8) -> str:
    common = Counter(operators).most_common()
    more = [f"{len(common) - most} more kinds"] * (len(common) > most)
    return ", ".join([f"{count} {name}" for name, count in common[:most]] + more)


def concluded(result: Result, headline_runs: Sequence[Measurement]) -> Disclosure:
    """With what follows from the measurements. A report that predates these stays as it is."""
    told, runs = result.disclosure, (*result.batches, *result.repeats)
    if told.footprint is None:
        return told
    deviations = [run.evidence.deviation for run in runs if run.evidence and run.evidence.deviation]
    worst = max(deviations, key=lambda one: (not one.passed, one.used or 0), default=None)
    reasons = {key: why for key, why in told.null_reasons.items() if key != "output_error"}
    timings = [run.evidence.timing for run in headline_runs or runs if run.evidence]
    loads = [timing.load_ns / 1e9 for timing in timings if timing.load_ns is not None]
    firsts = [timing.first_call_ns / 1e6 for timing in timings if timing.first_call_ns is not None]
    timed = ("load_s", "first_call_ms")
    unknown = {key: why for key, why in told.footprint.null_reasons.items() if key not in timed}
    kinds = (run.reason.kind if run.reason else run.status for run in runs if run.status != "ok")
    return replace(
        told,
        output_error=worst,
        failures=dict(sorted(Counter(kinds).items())),
        footprint=replace(
            told.footprint,
            load_s=statistics.median(loads) if loads else None,
            first_call_ms=statistics.median(firsts) if firsts else None,
            null_reasons=unknown | ({} if loads else dict.fromkeys(timed, _NOT_RUN)),
        ),
        null_reasons=reasons | ({} if worst else {"output_error": "no outputs were checked"}),
    )


def _sentence(step: Conversion) -> str:
    options = ", ".join(f"{key}={value}" for key, value in step.options.items())
    return "; ".join(filter(None, (f"{step.tool} {step.version} ({options})", step.note)))


def _masked(key: str, value: str) -> str:
    """With its key, which may be what marks it as a secret."""
    return without_secrets(f"{key}={value}").partition("=")[2]


def _artifacts(prepared: Prepared) -> list[GivenArtifact]:
    return [
        GivenArtifact(
            name=one.name,
            sha256=one.file.sha256,
            source_sha256=prepared.artifact.sha256,
            size_bytes=one.file.size_bytes,
            batch=one.batch,
            precision=one.precision,
            precision_declared=one.is_declared,
            notes=one.notes,
        )
        for one in prepared.given
    ]


def _static_footprint(prepared: Prepared | None) -> Footprint:
    timed = dict.fromkeys(("load_s", "first_call_ms"), "it is not timed here")
    if prepared is None:
        sizes = dict.fromkeys(("runtime_mb", "model_mb", "conversion_s"), _UNPREPARED)
        return Footprint(null_reasons=timed | sizes)
    size = prepared.runtime.identity.size_bytes
    found = Footprint(
        runtime_mb=None if size is None else size / _MB,
        model_mb=prepared.artifact.size_bytes / _MB,
        conversion_s=sum((step.seconds for step in prepared.artifact.steps), 0.0),
        null_reasons=timed | ({"runtime_mb": _UNTOLD} if size is None else {}),
    )
    if not prepared.given:
        return found
    return replace(
        found,
        model_mb=max(one.file.size_bytes for one in prepared.given) / _MB,
        conversion_s=None,
        null_reasons=found.null_reasons | {"conversion_s": "it was converted elsewhere"},
    )
