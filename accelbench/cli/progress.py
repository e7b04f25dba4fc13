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
from accelbench.protocol import Event
from accelbench.zoo.digests import OnProgress

Show = Callable[[Event | None], None]  # None comes a few times a second, to move a bar.

_QUIET_PREPARING_S = 5.0
_REDRAW_S = 1.0  # Drawing takes CPU time from the model that is being measured.
_REPORT_EVERY_S = 0.1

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


@contextmanager
def progress_of(subject: str) -> Iterator[OnProgress]:
    shown_at = 0.0
    with display() as show:

        def on_progress(doing: str, done: float) -> None:
            nonlocal shown_at
            if done == 0 or time.monotonic() - shown_at >= _REPORT_EVERY_S:
                shown_at = time.monotonic()
                show(Event(number=0, kind="progress", text=f"{subject}: {doing}", done=done))

        yield on_progress


class _Lines:
    def __init__(self) -> None:
        self._held: Event | None = None
        self._held_since = 0.0
        self._text = ""

    def show(self, event: Event | None) -> None:
        begins = False
        if event and event.kind != "progress":
            say(event.text)
        elif event:
            if event.text != self._text:
                begins = event.done is not None
                self._text, self._held_since = event.text, time.monotonic()
            self._held = event
        # Preparing is mentioned only once it drags, so that a refusal is the only line.
        if (step := self._held) and (
            begins
            or step.remaining_s is not None
            or time.monotonic() - self._held_since > _QUIET_PREPARING_S
        ):
            self._held, self._held_since = None, time.monotonic()
            extent = {} if begins or step.done is None else {"done": f"{step.done:.0%}"}
            if step.remaining_s is not None:
                extent = {"left": clock_time(step.remaining_s)}
            with suppress(OSError):
                _log.info(one_line(step.text), **extent)


class _Bar:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._label = "waiting"
        self._began: float | None = None
        self._ends: float | None = None
        self._share = 0.0
        self._drawn = 0.0

    def show(self, event: Event | None) -> None:
        now = time.monotonic()
        if event and event.kind == "progress":
            self._step(event, now)
        with suppress(OSError):
            if event and event.kind != "progress":
                self._live.console.print(Text(one_line(event.text)))
            if event or now - self._drawn >= _REDRAW_S:
                self._drawn = now
                self._live.update(self._line(now), refresh=True)

    def _step(self, event: Event, now: float) -> None:
        self._label = one_line(event.text)
        if event.remaining_s is not None:
            if self._ends is None:  # What was uploaded or built is no part of the measuring.
                self._share = 0.0
            self._began, self._ends = self._began or now, now + event.remaining_s
            if event.done and event.done < 1:  # It may have begun days before this client.
                self._began = now - event.remaining_s * event.done / (1 - event.done)
        elif self._ends is None:
            self._share = event.done or 0.0

    def _line(self, now: float) -> Table:
        left = f"{self._share:4.0%}" if self._share else ""
        if self._began and self._ends and self._ends > self._began:
            # The forecast moves both ways, but a bar that goes back confuses.
            self._share = max(
                self._share, min(0.99, (now - self._began) / (self._ends - self._began))
            )
            left = f"{self._share:4.0%}  {clock_time(max(1, self._ends - now))} left"
        line = Table.grid(padding=(0, 2))
        label = Text(self._label, no_wrap=True, overflow="ellipsis")
        line.add_row(ProgressBar(total=1, completed=self._share, width=20), left, label)
        return line


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{seconds:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
