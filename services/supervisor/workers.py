"""The short-lived children: each call here starts one, gets its answer, and ends it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from accelbench.backend_findings import Findings
from accelbench.errors import InputError
from accelbench.job import Limits, ModelRequest
from accelbench.messages import (
    Answer,
    Checked,
    CheckOutputs,
    Convert,
    CountOperators,
    Examine,
    Examined,
    Identified,
    Identify,
    Measure,
    Measured,
    Message,
    Notice,
    Observe,
    Observed,
    OperatorsCounted,
    OperatorsStudied,
    Prepared,
    PrepareModel,
    Ready,
    Step,
    StudyOperators,
    Sustain,
)
from accelbench.operator_evidence import Analysis, Plan
from accelbench.report import Backend

from .assignment import Assignment
from .children import Child, ChildFailedError, running
from .memory_guard import MemoryGuard
from .onlookers import Onlookers

M = TypeVar("M", bound=Message)
Hear = Callable[[Message], Awaitable[None]]

# A step of known length is hung once it has taken this many times as long, plus the grace.
OVERRUN = 4
_GRACE_S = 20.0
_START_UP_S = 30.0
_GB = 2**30
_REFERENCE_SLOWDOWN = 50  # Unoptimised, and over several inputs.


async def ask_prepare(
    run_dir: Path, limits: Limits, doing: str, task: Message, answer: type[M], timeout_s: float
) -> M:
    async with running("prepare", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await child.send(task, max(timeout_s, _START_UP_S))
        child.step = doing
        return await child.expect(answer, timeout_s)


async def prepare_model(work: Assignment, request: ModelRequest, index: int) -> Prepared:
    work.progress(f"{work.subject(request)}: preparing")
    python, timeout_s = request.backend.python, request.limits.prepare_timeout_seconds
    task = PrepareModel(
        request=request,
        scratch=str(work.run_dir / f"model-{index}"),
        runtime=await _identify_elsewhere(work, request) if python else None,
    )
    prepared = await _see_through(work, request, "preparing", task, Prepared, timeout_s, None)
    if not (prepared.runtime.converts or prepared.given):
        return prepared
    doing = "reading the artifacts" if prepared.given else "converting"
    work.progress(f"{work.subject(request)}: {doing}")
    convert = Convert(prepared=prepared)
    return await _see_through(work, request, doing, convert, Prepared, timeout_s, python)


async def examine(
    work: Assignment, request: ModelRequest, prepared: Prepared, batch: int, *, is_first: bool
) -> Findings:
    """The first load may compile the model, or wait for the user to open a page."""
    limits, task = request.limits, Examine(prepared=prepared, batch=batch)
    doing, timeout_s = "profiling", loading_s(limits, prepared)
    if is_first:
        doing, timeout_s = "trying it out", max(timeout_s, limits.prepare_timeout_seconds)
        work.progress(f"{work.subject(request)}: {doing}")
    python = request.backend.python
    return (await _see_through(work, request, doing, task, Examined, timeout_s, python)).findings


async def count_operators(
    work: Assignment, request: ModelRequest, prepared: Prepared, batch: int
) -> Plan:
    doing, task = "counting operators", CountOperators(prepared=prepared, batch=batch)
    work.progress(f"{work.subject(request)}: {doing}")
    timeout_s = request.limits.prepare_timeout_seconds
    return (await _see_through(work, request, doing, task, OperatorsCounted, timeout_s, None)).plan


async def study_operators(
    work: Assignment, request: ModelRequest, task: StudyOperators
) -> Analysis:
    """Its small models may each need compiling."""
    limits, python = request.limits, request.backend.python
    timeout_s = max(loading_s(limits, task.prepared), limits.prepare_timeout_seconds)
    doing = "timing operators"
    studied = await _see_through(work, request, doing, task, OperatorsStudied, timeout_s, python)
    return studied.analysis


async def check_outputs(
    run_dir: Path,
    limits: Limits,
    prepared: Prepared,
    batch: int,
    backend: Backend,
    measured: Measured,
) -> Checked:
    if measured.outputs_lost:
        return Checked(deviation=None, why_not=measured.outputs_lost)
    precision = backend.precision or prepared.precision
    task = CheckOutputs(
        prepared=prepared, batch=batch, threads=backend.threads, precision=precision
    )
    timeout_s = loading_s(limits, prepared) + _REFERENCE_SLOWDOWN * measured.call_s
    try:
        return await ask_prepare(run_dir, limits, "checking the outputs", task, Checked, timeout_s)
    except ChildFailedError as error:
        return Checked(deviation=None, why_not=str(error))


async def _identify_elsewhere(work: Assignment, request: ModelRequest) -> Identified:
    choice, timeout_s = request.backend, max(request.limits.timeout_seconds, _START_UP_S)
    task = Identify(backend=choice, artifacts=request.artifacts)
    try:
        return await _see_through(
            work, request, "starting", task, Identified, timeout_s, choice.python
        )
    except ChildFailedError as error:
        if error.from_outside:
            raise
        cause = error.last_words.rstrip(".") or f"{error}. Check that it is a Python"
        raise InputError(f"{choice.python} cannot run {choice.label}: {cause}") from None


async def _see_through(
    work: Assignment,
    request: ModelRequest,
    doing: str,
    task: Message,
    answer: type[M],
    timeout_s: float,
    python: str | None,
) -> M:
    guard = MemoryGuard(request.limits.memory_reserve_mb)
    async with running("prepare", work.run_dir, guard, python) as child:
        await child.send(task, max(timeout_s, _START_UP_S))
        child.step = doing
        while not isinstance(message := await child.receive(timeout_s), answer):
            if isinstance(message, Notice):
                work.notice(message.text)
            elif isinstance(message, Step):
                work.progress(f"{work.subject(request)}: {message.name}", done=message.done)
    return message


def loading_s(limits: Limits, prepared: Prepared) -> float:
    """The limit for loading and a first call. Gigabytes take minutes to come off an SD card."""
    return limits.timeout_seconds * max(1.0, prepared.size_bytes / _GB)


async def infer(
    run_dir: Path, limits: Limits, task: Measure, onlookers: Onlookers, hear: Hear
) -> Measured:
    return await _follow(run_dir, limits, task, onlookers, hear, Measured)


async def sustain(
    run_dir: Path, limits: Limits, task: Sustain, onlookers: Onlookers, hear: Hear
) -> None:
    await _follow(run_dir, limits, task, onlookers, hear, Ready)


async def observe(
    run_dir: Path, limits: Limits, task: Observe, onlookers: Onlookers, hear: Hear
) -> Observed:
    return await _follow(run_dir, limits, task, onlookers, hear, Observed)


async def answer(work: Assignment, limits: Limits, task: Answer) -> Measured:
    async def hear(message: Message) -> None:
        if isinstance(message, Notice):
            work.notice(message.text)

    guard, python = MemoryGuard(limits.memory_reserve_mb), task.prepared.runtime.backend.python
    async with running("inference", work.run_dir, guard, python) as child:
        return await converse(child, limits, task.prepared, task, hear, Measured)


async def _follow(
    run_dir: Path,
    limits: Limits,
    task: Measure | Sustain | Observe,
    onlookers: Onlookers,
    hear: Hear,
    last: type[M],
) -> M:
    guard, python = MemoryGuard(limits.memory_reserve_mb), task.prepared.runtime.backend.python
    async with running("inference", run_dir, guard, python) as child:
        await onlookers.watch(child.pid)
        message = await converse(child, limits, task.prepared, task, hear, last)
    await onlookers.watch(None)
    return message


async def converse(
    child: Child, limits: Limits, prepared: Prepared, task: Message, hear: Hear, last: type[M]
) -> M:
    """Give an inference process a task, and follow it under the deadline that each step sets."""
    timeout_s = max(limits.timeout_seconds, _START_UP_S)
    await child.send(task, timeout_s)
    while not isinstance(message := await child.receive(timeout_s), last):
        if isinstance(message, Step):
            child.step = message.name
            timeout_s = loading_s(limits, prepared)
            if message.expected_s is not None:
                timeout_s = deadline_s(limits, message.expected_s)
        await hear(message)
    return message


def deadline_s(limits: Limits, expected_s: float) -> float:
    return min(limits.timeout_seconds, _GRACE_S) + OVERRUN * expected_s
