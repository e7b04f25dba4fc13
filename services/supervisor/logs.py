"""The daemon's log: a JSON object a line, or plain lines on a terminal."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from contextlib import suppress

import structlog
from structlog.typing import Processor

# The journal takes a line's priority from this prefix, and strips it.
_PRIORITY = {"error": "<3>", "warning": "<4>", "info": "<6>"}
# What a client can cause at will must not fill a disk.
_REPETITIVE = {
    "request_refused",
    "key_refused",
    "allow_list_unreadable",
    "internal_error",
    "cannot_store",
}
_MOST_REPEATS, _REPEAT_PERIOD_S = 10, 600.0


class DaemonLog:
    def __init__(self) -> None:
        processors: list[Processor] = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer(colors=False)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ]
        if _goes_to_journal():
            processors.append(lambda _, level, line: f"{_PRIORITY[level]}{line}")
        self._log = structlog.wrap_logger(structlog.WriteLogger(sys.stderr), processors=processors)
        self._repeats: Counter[str] = Counter()
        self._counting_since = time.monotonic()

    def __call__(self, event: str, level: str, **fields: object) -> None:
        if time.monotonic() - self._counting_since > _REPEAT_PERIOD_S:
            self._repeats, self._counting_since = Counter(), time.monotonic()
        self._repeats[event] += event in _REPETITIVE
        if self._repeats[event] == _MOST_REPEATS:
            fields["muted_for_up_to_s"] = _REPEAT_PERIOD_S
        if self._repeats[event] <= _MOST_REPEATS:
            with suppress(OSError):  # A log that cannot be written must not end a soak.
                getattr(self._log, level)(event, **fields)


def _goes_to_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
