"""Waiting for the first of several things."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import anyio
import anyio.lowlevel


async def first_of(*tasks: Callable[[], Awaitable[object]]) -> None:
    """Until the first of them ends. Its exception is raised as it is, not in a group."""
    errors: list[Exception] = []

    async def run(task: Callable[[], Awaitable[object]]) -> None:
        try:
            await task()
        except Exception as error:
            errors.append(error)
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for task in tasks:
            group.start_soon(run, task)
    await anyio.lowlevel.checkpoint_if_cancelled()
    if errors:
        raise errors[0]
