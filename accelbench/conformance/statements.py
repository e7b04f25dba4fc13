"""The checks of what a backend says: of itself, of what it did, and of what it cannot do."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.registry import open_backend
from accelbench.conformance.checks import FaultError
from accelbench.conformance.subject import NotRunError, Subject, as_sent
from accelbench.conformance.tasks import UNKNOWN_OPERATOR, Offer
from accelbench.errors import InputError
from accelbench.job import BackendChoice
from accelbench.measure import backend_tasks
from accelbench.zoo.digests import files_hash

_UNKNOWN_OPTION = "no_such_option"


def offer(choice: BackendChoice) -> Offer:
    """Raises `InputError` if the backend says that it cannot be used here."""
    backend = open_backend(choice)
    device = backend.kind.device(backend.choice)
    if device.needs_artifact:
        raise InputError(
            f"{backend.choice.label} loads no ONNX, which is all that the suite has. "
            "Check its answers with `bench run --artifact`."
        )
    if not as_sent(backend.identify(), Identity, "what `identify` returns").version.strip():
        raise FaultError("its version is empty; give the runtime's own")
    return Offer(
        runtime=backend_tasks.identify(choice),
        precisions=list(dict.fromkeys((*device.computes, *device.reads))),
        has_streams=backend.kind.has_streams,
    )


def options(subject: Subject) -> str:
    """Where a device takes any option, refusing a misspelt one is up to its runtime."""
    choice = replace(subject.choice, options=subject.choice.options | {_UNKNOWN_OPTION: "1"})
    try:
        runtime = backend_tasks.identify(choice)
        _ = Subject(replace(subject.source, runtime=runtime), 1, subject.tell).examined
    except (InputError, NotRunError) as error:
        if _UNKNOWN_OPTION in str(error):
            return "an unknown one is refused by name"
        subject.require_usable()
        raise FaultError(f"an unknown option is refused, but not named: {error}") from None
    raise FaultError(
        f"{_UNKNOWN_OPTION}=1 was accepted, so a misspelt option would be reported as in force; "
        "list the options, and drop `takes_any_option`"
    )


def disclosure(subject: Subject) -> str:
    subject.require_usable()
    trial = as_sent(subject.examined, Findings, "what `examine` returns")
    later = as_sent(subject.session.findings(), Findings, "what `findings` returns")
    for key in ("computed_in", "hardware"):
        if (first := getattr(trial, key)) != (second := getattr(later, key)) and first and second:
            raise FaultError(f"its {key} is {first} in the trial, and {second} when it measures")
    source, made = subject.source.artifact, subject.prepared.artifact
    steps = made.steps[len(source.steps) :]
    hashes = [source.sha256, *(step.sha256 for step in steps)]
    is_same = made.files == source.files and not steps
    if hashes[:-1] != [step.source_sha256 for step in steps] or not (
        is_same or files_hash(list(map(Path, made.files))) == made.sha256 == hashes[-1]
    ):
        raise FaultError(
            "the model that it loads does not follow from its conversion steps; "
            "make each with `accelbench.plugin.convert`"
        )
    tools = ", ".join(step.tool for step in steps)
    return "its findings are well formed" + f", and it converts with {tools}" * bool(steps)


def unknown_operator(subject: Subject) -> str:
    try:
        _ = subject.loaded
    except NotRunError as error:
        reason = error.reason
    except Exception as error:
        reason = subject.backend.failure(error)
    else:
        raise FaultError(f"it ran a model with the operator {UNKNOWN_OPERATOR}, which nobody has")
    if reason.kind != "unsupported":
        raise FaultError(f"it is taken for a {reason.kind} ({reason.detail}); raise CannotRunError")
    if UNKNOWN_OPERATOR not in reason.detail:
        raise FaultError(f"the reason does not name {UNKNOWN_OPERATOR}: {reason.detail}")
    return "it is skipped, and named"
