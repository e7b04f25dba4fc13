"""A supervisor of the client's own, for a machine with no daemon."""

from __future__ import annotations

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from accelbench.errors import InputError
from accelbench.job import SITE_FILE, Site
from accelbench.lifetime import (
    describe_exit,
    last_words,
    make_run_dir,
    service_command,
    service_environment,
)

_EXIT_PATIENCE_S = 5.0
_MOST_QUICK_DEATHS, _QUICK_S = 5, 10.0


class SupervisorLostError(Exception):
    pass


class PrivateSupervisor:
    def __init__(self, run_dir: Path) -> None:
        self.endpoint = f"ipc://{run_dir / 'supervisor'}"
        self._run_dir, self._log = run_dir, run_dir / "supervisor.log"
        self._quick_deaths = 0
        self._start("")

    def revive(self) -> None:
        """If it has died, another takes up its store: a soak goes on, and a run's work is kept."""
        if (code := self._process.poll()) is None:
            return
        said = last_words(self._log)
        ending = describe_exit(code) if code else "was told to stop"
        ending = f"the supervisor {ending}{f': {said}' if said else ''}"
        self.end()
        quick = time.monotonic() - self._started < _QUICK_S
        self._quick_deaths = self._quick_deaths + 1 if quick else 0
        if self._quick_deaths >= _MOST_QUICK_DEATHS:
            raise SupervisorLostError(ending)
        self._start(ending)

    def end(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            self._process.wait(_EXIT_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _start(self, last_ending: str) -> None:
        self._started = time.monotonic()
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                service_command("supervisor", "private", str(self._run_dir), last_ending),
                stdin=subprocess.PIPE,  # It ends when this closes.
                stdout=log,
                stderr=log,
                cwd=self._run_dir,
                env=service_environment(),
                start_new_session=True,  # Ctrl-C must reach the client alone.
            )


@contextmanager
def private_supervisor(site: Site) -> Iterator[PrivateSupervisor]:
    settings, run_dir = msgspec.json.encode(site), make_run_dir()
    try:
        try:
            (run_dir / SITE_FILE).write_bytes(settings)
        except OSError as error:
            raise InputError(
                f"Cannot write to {run_dir}: {error.strerror}. Free some space, or set TMPDIR."
            ) from None
        supervisor = PrivateSupervisor(run_dir)
        try:
            yield supervisor
        finally:
            supervisor.end()
    finally:
        shutil.rmtree(run_dir, ignore_errors=True)
