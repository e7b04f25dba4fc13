"""The short-lived children: each call here starts one, gets its answer, and ends it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from accelbench.job import Limits, ModelRequest
from accelbench.messages import (
    Measure,
    Measured,
    Message,
    Prepared,
    PrepareModel,
    Ready,
    Step,
    Sustain,
)

from .assignment import Assignment
from .children import running
from .memory_guard import MemoryGuard
from .onlookers import Onlookers

M = TypeVar("M", bound=Message)
Hear = Callable[[Message], Awaitable[None]]

# A step of known length is hung once it has taken this many times as long, plus the grace.
OVERRUN = 4
_GRACE_S = 20.0
_START_UP_S = 30.0
_GB = 2**30


async def ask_prepare(
    run_dir: Path, limits: Limits, doing: str, task: Message, answer: type[M], timeout_s: float
) -> M:
    async with running("prepare", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await child.send(task, max(timeout_s, _START_UP_S))
        child.step = doing
        return await child.expect(answer, timeout_s)


async def prepare_model(work: Assignment, request: ModelRequest, index: int) -> Prepared:
    work.progress(f"{request.name}: preparing")
    limits = request.limits
    task = PrepareModel(request=request, scratch=str(work.run_dir / f"model-{index}"))
    async with running("prepare", work.run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await child.send(task, max(limits.prepare_timeout_seconds, _START_UP_S))
        child.step = "preparing"
        while isinstance(message := await child.receive(limits.prepare_timeout_seconds), Step):
            work.progress(f"{request.name}: {message.name}", done=message.done)
    assert isinstance(message, Prepared), message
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


async def _follow(
    run_dir: Path,
    limits: Limits,
    task: Measure | Sustain,
    onlookers: Onlookers,
    hear: Hear,
    last: type[M],
) -> M:
    async with running("inference", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await onlookers.watch(child.pid)
        timeout_s = max(limits.timeout_seconds, _START_UP_S)
        await child.send(task, timeout_s)
        while not isinstance(message := await child.receive(timeout_s), last):
            if isinstance(message, Step):
                child.step = message.name
                timeout_s = loading_s(limits, task.prepared)
                if message.expected_s is not None:
                    timeout_s = min(limits.timeout_seconds, _GRACE_S) + OVERRUN * message.expected_s
            await hear(message)
    await onlookers.watch(None)
    return message
