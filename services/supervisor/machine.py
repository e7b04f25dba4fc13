"""Having the machine to oneself: among this supervisor's tasks, and among all its processes."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread
import psutil

from accelbench.host import lock

_LOCK_RETRY_S = 0.5
_ORPHAN_GRACE_S = 1.5  # For a meter's guard to end its meter politely.


class Machine:
    def __init__(self) -> None:
        self.turn = anyio.Lock()  # Held by whatever has children: a job, or a look at the sensors.

    @asynccontextmanager
    async def when_free(self, on_waiting: Callable[[], None]) -> AsyncIterator[None]:
        """For whoever has the turn."""
        if (held := lock.try_lock()) is None:
            on_waiting()
            while (held := lock.try_lock()) is None:
                await anyio.sleep(_LOCK_RETRY_S)
        async with _holding(held):
            yield

    @asynccontextmanager
    async def if_free(self) -> AsyncIterator[bool]:
        """Takes the turn too, unless it would have to wait for either."""
        if self.turn.locked() or (held := lock.try_lock()) is None:
            yield False
            return
        async with self.turn, _holding(held):
            yield True


@asynccontextmanager
async def _holding(machine_lock: int) -> AsyncIterator[None]:
    """Orphans are ended before the machine is let go: the next run may need the same meter."""
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(_end_orphans)
        os.close(machine_lock)


def _end_orphans() -> None:
    """Whatever a child left behind has been adopted by this process."""
    _, survivors = psutil.wait_procs(psutil.Process().children(recursive=True), _ORPHAN_GRACE_S)
    for process in survivors:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(survivors, _ORPHAN_GRACE_S)
