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

from .children import running
from .memory_guard import MemoryGuard
from .onlookers import Onlookers

M = TypeVar("M", bound=Message)
Hear = Callable[[Message], Awaitable[None]]

# A step of known length is hung once it has taken this many times as long, plus the grace.
OVERRUN = 4
_GRACE_S = 20.0
_START_UP_S = 30.0


async def ask_prepare(
    run_dir: Path, limits: Limits, doing: str, task: Message, answer: type[M], timeout_s: float
) -> M:
    async with running("prepare", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await child.send(task, max(timeout_s, _START_UP_S))
        child.step = doing
        return await child.expect(answer, timeout_s)


async def prepare_model(run_dir: Path, request: ModelRequest, index: int) -> Prepared:
    task = PrepareModel(request=request, scratch=str(run_dir / f"model-{index}"))
    timeout_s = request.limits.prepare_timeout_seconds
    return await ask_prepare(run_dir, request.limits, "preparing", task, Prepared, timeout_s)


async def infer(
    run_dir: Path, limits: Limits, task: Measure, onlookers: Onlookers, hear: Hear
) -> Measured:
    return await _follow(run_dir, limits, task, onlookers, hear, Measured)


async def sustain(
    run_dir: Path, limits: Limits, task: Sustain, onlookers: Onlookers, hear: Hear
) -> None:
    await _follow(run_dir, limits, task, onlookers, hear, Ready)


async def _follow(
    run_dir: Path, limits: Limits, task: Message, onlookers: Onlookers, hear: Hear, last: type[M]
) -> M:
    async with running("inference", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await onlookers.watch(child.pid)
        timeout_s = max(limits.timeout_seconds, _START_UP_S)
        await child.send(task, timeout_s)
        while not isinstance(message := await child.receive(timeout_s), last):
            if isinstance(message, Step):
                child.step = message.name
                timeout_s = limits.timeout_seconds
                if message.expected_s is not None:
                    timeout_s = min(timeout_s, _GRACE_S) + OVERRUN * message.expected_s
            await hear(message)
    await onlookers.watch(None)
    return message
