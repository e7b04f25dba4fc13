"""Vendors' commands, which may be missing, hang, or print an error as if it were an answer."""

from __future__ import annotations

import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from accelbench.errors import one_line
from accelbench.sensors import replay
from accelbench.sensors.base import SensorError

T = TypeVar("T")

_TIMEOUT_S = 5
# Where vendors install them, off the PATH of a service or of an ordinary user.
_ALSO_IN = "/usr/sbin:/usr/local/sbin:/usr/local/bin:/opt/vc/bin:/usr/hobot/bin"


def find(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=_ALSO_IN)


def is_installed(root: Path, name: str) -> bool:
    recorded = replay.tool_outputs(root)
    if recorded is None:
        return find(name) is not None
    return any(line.split()[:1] == [name] for line in recorded)


def output(root: Path, line: str) -> str:
    """What it printed, whatever its exit status: only a parser can tell an answer from an error."""
    if (recorded := replay.tool_outputs(root)) is not None:
        return recorded.get(line, "")
    name, *arguments = line.split()
    # `timeout` also ends a tool that hangs after this process has been killed.
    bounded = ["timeout", "-s", "KILL", str(_TIMEOUT_S)] if shutil.which("timeout") else []
    try:
        done = subprocess.run(
            [*bounded, find(name) or name, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_S + 1,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SensorError(f"`{line}` failed: {error}; try it in a shell") from None
    if done.returncode < 0 or done.returncode == 128 + 9:
        raise SensorError(f"`{line}` hung or was killed; try it in a shell")
    return done.stdout.decode(errors="replace")


def unexpected(line: str, text: str, remedy: str) -> SensorError:
    return SensorError(f"`{line}` printed {one_line(text[:1000], 120)!r}; {remedy}")


class Shared(Generic[T]):
    """One call's answer, or its failure, for all the channels that are read in the same beat."""

    def __init__(self, call: Callable[[], T], period_s: float) -> None:
        self._call, self._fresh_s = call, period_s / 2
        self._asking = threading.Lock()
        self._last: tuple[float, T | SensorError] | None = None

    def __call__(self) -> T:
        wanted_after = time.monotonic() - self._fresh_s
        with self._asking:
            if self._last is None or self._last[0] < wanted_after:
                outcome: T | SensorError
                try:
                    outcome = self._call()
                except SensorError as error:
                    outcome = error
                self._last = time.monotonic(), outcome
            outcome = self._last[1]
        if isinstance(outcome, SensorError):
            raise SensorError(str(outcome))
        return outcome
