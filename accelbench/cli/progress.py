"""Progress on stderr: a bar on a terminal, plain lines elsewhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from accelbench.errors import one_line
from accelbench.messages import Message, Notice, Progress

Show = Callable[[Message | None], None]

_QUIET_PREPARING_S = 5.0
_REDRAW_S = 1.0  # Drawing takes CPU time from the model that is being measured.

_log = structlog.wrap_logger(
    structlog.PrintLogger(sys.stderr),
    processors=[structlog.dev.ConsoleRenderer(colors=False, pad_event_to=44)],
)


def say(message: str) -> None:
    with suppress(OSError):  # A terminal that has gone must not cost the report.
        _log.info(one_line(message, 1000))


@contextmanager
def display() -> Iterator[Show]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _Lines().show
        return
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stderr=False)
    live.start()
    try:
        yield _Bar(live).show
    finally:
        with suppress(OSError):
            live.stop()


class _Lines:
    def __init__(self) -> None:
        self._held: Progress | None = None

    def show(self, message: Message | None) -> None:
        if isinstance(message, Notice):
            say(message.message)
        elif isinstance(message, Progress):
            self._held = message
        # Preparing is mentioned only once it drags, so that a refusal is the only line.
        if self._held and (
            self._held.remaining_s is not None
            or time.monotonic_ns() - self._held.sent_ns > _QUIET_PREPARING_S * 1e9
        ):
            step, self._held = self._held, None
            left = {} if step.remaining_s is None else {"left": _minutes(step.remaining_s)}
            with suppress(OSError):
                _log.info(one_line(f"{step.subject}: {step.step}"), **left)


class _Bar:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._label = "starting"
        self._began: float | None = None
        self._ends: float | None = None
        self._share = 0.0
        self._drawn = 0.0

    def show(self, message: Message | None) -> None:
        now = time.monotonic()
        if isinstance(message, Progress):
            self._label = one_line(f"{message.subject}: {message.step}")
            if message.remaining_s is not None:
                self._began, self._ends = self._began or now, now + message.remaining_s
        with suppress(OSError):
            if isinstance(message, Notice):
                self._live.console.print(Text(one_line(message.message)))
            if message or now - self._drawn >= _REDRAW_S:
                self._drawn = now
                self._live.update(self._line(now), refresh=True)

    def _line(self, now: float) -> Table:
        left = ""
        if self._began and self._ends:
            # The forecast moves both ways, but a bar that goes back confuses.
            self._share = max(
                self._share, min(0.99, (now - self._began) / (self._ends - self._began))
            )
            left = f"{self._share:4.0%}  {_minutes(max(1, self._ends - now))} left"
        line = Table.grid(padding=(0, 2))
        label = Text(self._label, no_wrap=True, overflow="ellipsis")
        line.add_row(ProgressBar(total=1, completed=self._share, width=20), left, label)
        return line


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
