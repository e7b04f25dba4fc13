"""Other programs that a backend runs. None outlives this process, however that ends."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelbench import lifetime
from accelbench.host import guard

_POLL_S = 0.02
_ENDING_S = 3.0


class Tool:
    """A running program. Its output goes to `log`."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._name, self._log = command[0], log
        with log.open("wb") as output:
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=log.parent,
                env={**os.environ, **lifetime.NO_TELEMETRY, **(environment or {})},
                start_new_session=True,
            )

    def status(self) -> int | None:
        """None while it runs. What it has started may still be running."""
        has_ended = self._guard.poll() is not None
        _, mark, rest = self._log.read_bytes().rpartition(guard.STATUS_MARK.encode())
        if mark and b"\n" in rest:
            return int(rest.split()[0])
        return self._guard.returncode if has_ended else None

    def wait(self, timeout_s: float = math.inf) -> int:
        """Until it has ended, or `subprocess.TimeoutExpired`. All that it started is then ended."""
        deadline = time.monotonic() + timeout_s
        try:
            while (status := self.status()) is None:
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self._name, timeout_s)
                time.sleep(_POLL_S)
        finally:
            self.end()
        return status

    def output(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines()
        return "\n".join(line for line in lines if not line.startswith(guard.STATUS_MARK))

    def last_words(self) -> str:
        return lifetime.last_words(self._log)

    def end(self) -> None:
        assert self._guard.stdin is not None
        self._guard.stdin.close()
        try:
            self._guard.wait(_ENDING_S)
        except subprocess.TimeoutExpired:
            self._guard.kill()
