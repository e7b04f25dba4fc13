"""Set the vendor's estimate beside a measurement of the same thing: the accelerator's part."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from accelbench import wording
from accelbench.diagnosis.operators import planned, signs
from accelbench.messages import Prepared
from accelbench.operator_evidence import Analysis, Sign, SignKind, VendorComparison, VendorFigure

_SUFFIXES = (".bin", ".hbm")
_MOST_NAMED = 5
# The runtime adds these to every model, so they are no operators that fell back.
_LAYOUT = re.compile(r"layout_?convert|^Preprocess$|Transpose", re.IGNORECASE)
_PRECISION = re.compile(r"quantize", re.IGNORECASE)


class Subject(NamedTuple):
    """What was measured."""

    batch: int
    shapes: list[list[int]]
    artifact: str | None  # Its name, if it is one that these tools make.
    submit_and_wait_ms: float


def beside(
    found: Analysis, figures: Sequence[VendorFigure], prepared: Prepared, batch: int
) -> Analysis:
    if not figures:
        why = {"vendor": "no output of a vendor's tool was given"}
        return replace(found, null_reasons=found.null_reasons | why)
    given = prepared.given_for(batch)
    is_theirs = given and PurePath(given.name).suffix.lower() in _SUFFIXES
    subject = Subject(
        batch=prepared.model.fixed_batch or batch,
        shapes=list(planned.input_shapes(prepared.model, batch).values()),
        artifact=given.name if given and is_theirs else None,
        submit_and_wait_ms=found.measured_ms,
    )
    comparison, seen = compare(figures, subject)
    return replace(found, vendor=comparison, signs=signs.strongest_first([*found.signs, *seen]))


def compare(
    figures: Sequence[VendorFigure], subject: Subject
) -> tuple[VendorComparison, list[Sign]]:
    why = {}
    estimates = [one for one in figures if one.is_estimate]
    profile = next((one for one in figures if one.cpu_ms is not None), None)
    estimate_ms = measured_ms = measured_by = None
    if differs := next(_differences(figures, subject), None):
        why = dict.fromkeys(("estimate_ms", "measured_ms"), differs)
    else:
        if lacking := _why_no_estimate(estimates, profile):
            why["estimate_ms"] = lacking
        else:
            estimate_ms = sum(one.accelerator_ms or 0 for one in estimates)
        if lacking := _why_not_measured(estimates, profile, subject):
            why["measured_ms"] = lacking
        elif profile:
            measured_ms, measured_by = profile.accelerator_ms, f"hrt_model_exec, in {profile.file}"
        else:
            measured_ms = subject.submit_and_wait_ms
            measured_by = "submit and wait, with the runtime's conversions at the model's ends"
    comparison = VendorComparison(
        figures=list(figures),
        estimate_ms=estimate_ms,
        measured_ms=measured_ms,
        measured_by=measured_by,
        is_of_this_run=subject.artifact is not None and not differs,
        unchecked=list(_unchecked(figures, subject)),
        null_reasons=why,
    )
    is_ours = comparison.is_of_this_run and measured_ms
    return comparison, list(_signs(profile)) if profile and is_ours else []


def _differences(figures: Sequence[VendorFigure], subject: Subject) -> Iterator[str]:
    for one in figures:
        if one.batch not in (None, subject.batch):
            yield f"{one.file} is of batch {one.batch}, and batch {subject.batch} was measured"
        # The compiler may have moved the channels last, and the inputs may be in another order.
        if one.shapes and sorted(map(sorted, one.shapes)) != sorted(map(sorted, subject.shapes)):
            theirs, ours = (_written(shapes) for shapes in (one.shapes, subject.shapes))
            yield f"{one.file} is of the inputs {theirs}, and {ours} were measured"
    named = [one for one in figures if one.model]
    if other := next((one for one in named if one.model != named[0].model), None):
        yield f"{named[0].file} is of the model {named[0].model}, and {other.file} of {other.model}"


def _why_no_estimate(estimates: Sequence[VendorFigure], profile: VendorFigure | None) -> str:
    if not estimates:
        return "no output of hb_mapper or hb_perf was given"
    names = [name for one in estimates for name in one.subgraphs]
    if profile and profile.subgraphs and len(names) != len(profile.subgraphs):
        ran = wording.count(len(profile.subgraphs), "subgraph")
        return f"{profile.file} ran {ran}, and the estimate is of {len(names)}"
    numbers = sorted(int(found[0]) for name in names if (found := re.search(r"\d+$", name)))
    if not estimates[0].is_whole and numbers != list(range(len(numbers))):
        return "the JSON of a subgraph is missing"
    return ""


def _why_not_measured(
    estimates: Sequence[VendorFigure], profile: VendorFigure | None, subject: Subject
) -> str:
    remedy = "give the profiler.log of `hrt_model_exec perf --thread_num 1 --profile_path .`"
    if profile:
        is_queued = (profile.threads or 1) > 1
        queue = f"with {profile.threads} threads, the times in {profile.file} hold a queue"
        return f"{queue}; {remedy}" if is_queued else ""
    if not subject.artifact:
        return f"this run did not use the compiled model; {remedy}"
    if not estimates or any(one.cpu_operators != {} for one in estimates):
        return f"a call may hold operators on the CPU, which the estimate leaves out; {remedy}"
    return ""


def _unchecked(figures: Sequence[VendorFigure], subject: Subject) -> Iterator[str]:
    yield "the model's hash, which these tools do not print"
    for one in figures:
        if not one.shapes:
            yield f"the shapes{'' if one.batch else ' and the batch'} behind {one.file}"
        if not one.is_estimate and one.threads is None:
            yield f"the threads behind {one.file}"
        if one.model and subject.artifact and one.model != PurePath(subject.artifact).stem:
            yield f"that {subject.artifact} is the model that {one.file} calls {one.model}"
    if not all(one.is_whole for one in figures) and not any(
        one.cpu_ms is not None for one in figures
    ):
        yield "that every subgraph's JSON was given"


def _signs(profile: VendorFigure) -> Iterator[Sign]:
    parts_ms = (profile.accelerator_ms or 0) + (profile.cpu_ms or 0)
    call_ms = max(profile.call_ms or 0, parts_ms)
    kinds: dict[SignKind, dict[str, float]] = {}
    for name, time_ms in (profile.cpu_operators or {}).items():
        kinds.setdefault(_kind(name), {})[name] = time_ms or 0
    words: dict[SignKind, str] = {
        "cpu_fallback": "ran on the CPU",
        "layout_conversions": "changed a tensor's layout on the CPU",
        "precision_conversions": "changed a tensor's type on the CPU",
    }

    def sign(kind: SignKind, own: dict[str, float], count: int, what: str) -> Sign:
        time_ms = min(call_ms, sum(own.values()))
        return Sign(
            kind=kind,
            share=time_ms / call_ms,
            time_ms=time_ms,
            count=count,
            operators=list(own)[:_MOST_NAMED],
            evidence=f"By {profile.file}, {what}, for {signs.of_the_call(time_ms, call_ms)}.",
            source="vendor",
        )

    for kind, own in kinds.items():
        yield sign(kind, own, len(own), f"{wording.count(len(own), 'operator')} {words[kind]}")
    if (count := len(profile.subgraphs)) > 1 and kinds:
        every = {name: time_ms or 0 for name, time_ms in (profile.cpu_operators or {}).items()}
        what = f"the graph ran in {count} partitions, with the CPU at work around them"
        yield sign("partitioned_graph", every, count, what)


def _kind(name: str) -> SignKind:
    if _LAYOUT.search(name):
        return "layout_conversions"
    return "precision_conversions" if _PRECISION.search(name) else "cpu_fallback"


def _written(shapes: Sequence[Sequence[int]]) -> str:
    return ", ".join("x".join(map(str, shape)) for shape in shapes[:8])
