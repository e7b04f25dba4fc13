"""The short-lived children: each call here starts one, gets its answer, and ends it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from accelbench.job import Limits
from accelbench.messages import Measure, Measured, Message, Step

from .children import running
from .memory_guard import MemoryGuard
from .onlookers import Onlookers

M = TypeVar("M", bound=Message)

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


async def infer(
    run_dir: Path,
    limits: Limits,
    task: Measure,
    onlookers: Onlookers,
    on_step: Callable[[str], Awaitable[None]],
) -> Measured:
    async with running("inference", run_dir, MemoryGuard(limits.memory_reserve_mb)) as child:
        await onlookers.watch(child.pid)
        timeout_s = max(limits.timeout_seconds, _START_UP_S)
        await child.send(task, timeout_s)
        while isinstance(message := await child.receive(timeout_s), Step):
            child.step = message.name
            timeout_s = limits.timeout_seconds
            if message.expected_s is not None:
                timeout_s = min(timeout_s, _GRACE_S) + OVERRUN * message.expected_s
            await on_step(message.name)
    await onlookers.watch(None)
    assert isinstance(message, Measured)
    return message
