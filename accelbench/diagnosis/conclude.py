"""From the evidence to the diagnosis."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from accelbench.diagnosis import experiment, findings, resources, stages, trials
from accelbench.diagnosis_evidence import Case, Observation
from accelbench.diagnosis_report import FORMAT, Diagnosis, Finding, Resources, Source, SourceName
from accelbench.measure import histogram
from accelbench.report import Header

_MEASURED = ("conditions", "frame_ms", "resources", "operators", "experiment")
_BOUNDARIES: dict[SourceName, str] = {
    "window": "one process, after its warm-up. A frame is the sum of its stages; submit and wait "
    "lasts until the device has finished. The scheduler's counts are read between slices",
    "sensors": "the monitor's readings during that window, each stamped when it was read",
    "profile": "another process on the same cores: the runtime's profiler, within submit and wait, "
    "and small models through the same backend for the roofs",
    "trial": "P50 of whole calls, from inputs in host memory to outputs in host memory, in pairs "
    "of fresh processes that take turns on the same cores",
}


def conclude(header: Header, case: Case) -> Diagnosis:
    begun = {key: getattr(header, key) for key in Header.__struct_fields__ if key != "format"}
    bare = Diagnosis(
        **begun,
        format=FORMAT,
        model=case.model,
        backend=case.backend,
        batch=case.batch,
        check=case.check,
        disclosure=case.disclosure,
    )
    unfinished = header.interrupted or "it was not measured"
    if bare.has_wrong_outputs or (observed := case.observation) is None:
        why = "the outputs are wrong" if bare.has_wrong_outputs else unfinished
        unchecked = {} if case.check else {"check": case.null_reasons.get("check", why)}
        return replace(bare, null_reasons=dict.fromkeys(_MEASURED, why) | unchecked)
    record = resources.record(case, observed)
    found = findings.find(case, observed, record)
    reasons = ({} if case.operators else {"operators": unfinished}) | case.null_reasons
    if not found:
        reasons["experiment"] = "there is no finding"
    return replace(
        bare,
        findings=found,
        experiment=experiment.propose(case, found[0], header.command) if found else None,
        conditions=case.conditions,
        frame_ms=histogram.latency_ms(observed.frames),
        stages=list(stages.split(observed).values()),
        operators=case.operators,
        resources=record,
        trials=case.trials,
        sources=_sources(header, case),
        notes=list(_notes(case, observed, record, found)),
        null_reasons=reasons,
    )


def strongest(case: Case) -> Finding | None:
    assert case.observation is not None
    record = resources.record(case, case.observation)
    return next(iter(findings.find(case, case.observation, record)), None)


def _sources(header: Header, case: Case) -> dict[SourceName, Source]:
    backend, analysis = case.backend, case.operators
    unused = {"profile": not analysis, "trial": not case.trials}
    found = {
        name: Source(
            command=header.command,
            runtime=f"{backend.label} {backend.version}",
            system=header.device.system,
            model_sha256=case.model.sha256,
            boundary=boundary,
        )
        for name, boundary in _BOUNDARIES.items()
        if not unused.get(name)
    }
    if analysis and analysis.vendor:
        tools = sorted({one.tool for one in analysis.vendor.figures})
        found["vendor"] = Source(
            command=header.command,
            runtime=f"{' and '.join(tools)}, of an unknown version",
            system="wherever the vendor's tools ran",
            model_sha256=None,
            boundary="the parts of a call, as the vendor's tool gave them in a saved file, which "
            "has no hash of the model",
        )
    return found


def _notes(
    case: Case, observed: Observation, record: Resources, found: list[Finding]
) -> Iterator[str]:
    if case.check is None:
        yield f"The outputs could not be checked: {case.null_reasons['check']}."
    if not observed.warmup_settled:
        yield "The time of a frame had not settled when the warm-up ended."
    if observed.usage.waited_cores is None:
        yield "This system does not say how long a thread waits for a CPU."
    is_explained = any(one.class_ == "system" for one in found)
    if record.stretches_percent >= findings.LEAST_PERCENT and not is_explained:
        yield (
            f"Slow stretches took {record.stretches_percent:.0f}% of the time, and no signal "
            "that is read here moved with them."
        )
    if case.operators and case.backend.threads > case.usable_threads:
        yield f"Operators and roofs were timed with one thread a core: {case.usable_threads}."
    cited = [one.change for one in found]
    for trial in case.trials:
        is_doubted = trials.is_about_sharing(trial) and trial.change not in cited
        if is_doubted and trials.gain_percent(trial) and trials.was_disturbed(trial):
            yield (
                f"{trial.change} gained while other processes were busy, which shows no fault "
                "of the runtime. Diagnose again when the machine is quiet."
            )
    yield from case.operators.notes if case.operators else ()
