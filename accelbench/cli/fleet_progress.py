"""A running plan on stderr: a line for each job that ends, and on a terminal Dask's bar below."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout, suppress
from timeit import default_timer
from typing import Any

import anyio
from distributed import Future
from distributed.diagnostics.progressbar import TextProgressBar

from accelbench.cli import progress
from accelbench.cli.fleet_output import count
from accelbench.fleet.coordinator import Coordinator
from accelbench.fleet.driver import Ended
from accelbench.fleet.job import FleetJob
from accelbench.fleet.outcome import Tally
from accelbench.racing import first_of

_CLEAR_LINE = "\r\33[2K"


class FleetProgress:
    def __init__(self, tally: Tally) -> None:
        self._tally, self.total, self.ended = tally, len(tally.missing), 0
        self._has_bar = sys.stderr.isatty()
        self.began = default_timer()

    def begin(self, boards: int) -> None:
        if self.total:
            self.notice(
                f"{count(self.total, 'job')} to do on {count(boards, 'board')}, in about "
                f"{progress.clock_time(self._tally.estimate_s)} or more. Ctrl-C cancels them."
            )

    def job_ended(self, job: FleetJob, board: str | None, reason: str | None) -> None:
        ended = self._tally.note(job, board, reason)
        self.ended += 1
        if board or ended.report:  # Those that no board was left for are summed up afterwards.
            what = f"failed: {ended.reason}" if ended.reason else ended.problem or "done"
            self.notice(f"[{self.ended}/{self.total}] {job.title} on {ended.board}: {what}")

    def notice(self, text: str) -> None:
        self._clear()
        progress.say(text)

    async def bar(self, coordinator: Coordinator) -> None:
        """Dask's bar follows a fixed set of tasks, so it begins again when that set changes."""
        try:
            while self._has_bar:
                changed = coordinator.reshuffled
                if futures := list(coordinator.futures.values()):
                    await first_of(_Bar(futures, self).follow, changed.wait)
                await changed.wait()
            await anyio.sleep_forever()
        finally:
            self._clear()

    def _clear(self) -> None:
        if self._has_bar:
            with suppress(OSError):
                print(end=_CLEAR_LINE, file=sys.stderr, flush=True)


class _Bar(TextProgressBar):
    """Of the whole run, and on stderr."""

    def __init__(self, futures: list[Future[Ended]], shown: FleetProgress) -> None:
        scheduler = futures[0].client.scheduler.address
        TextProgressBar.__init__(self, futures, scheduler, interval="1s", width=30, start=False)
        self._shown, self._start_time = shown, shown.began
        self._elsewhere = shown.total - shown.ended - len(futures)  # Held until a board returns.

    async def follow(self) -> None:
        try:
            with suppress(OSError):
                await TextProgressBar.listen(self)
        finally:
            with suppress(AttributeError):
                self.comm.abort()

    def _draw_bar(self, remaining: int, all: int, **_: Any) -> None:
        with redirect_stdout(sys.stderr):
            TextProgressBar._draw_bar(self, remaining + self._elsewhere, self._shown.total)

    def _draw_stop(self, **_: Any) -> None:
        pass
