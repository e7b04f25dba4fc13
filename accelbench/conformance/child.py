"""Running one process of the suite, and seeing what it leaves behind."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from accelbench import lifetime, paths
from accelbench.errors import one_line
from accelbench.host import lock
from accelbench.lifetime import describe_exit
from accelbench.toolchains import places
from accelbench.tools import Tool

_POLL_S = 0.01
_LOCK_RETRY_S = 0.5
_LINGER_S = 4.0  # A `Tool` takes up to a second to end a program that ignores SIGTERM.


class Ended(NamedTuple):
    status: int | None  # None if it was given up on.
    how: str
    left: list[str]  # The command lines of what it started, and did not take with it.


@contextmanager
def holding_machine(notice: Callable[[str], None]) -> Iterator[None]:
    """The trials would disturb a measurement."""
    if (held := lock.try_lock()) is None:
        notice("Another run is measuring this machine; waiting.")
        while (held := lock.try_lock()) is None:
            time.sleep(_LOCK_RETRY_S)
    try:
        yield
    finally:
        os.close(held)


def with_empty_cache(home: Path, python: str | None) -> dict[str, str]:
    """A child's environment, whose new `home` has only what `bench setup` installed."""
    environments = places.folder("any").parent
    home.mkdir()
    (home / environments.name).symlink_to(environments)
    return lifetime.service_environment(python) | {paths.HOME_VARIABLE: str(home)}


def see_through(
    command: Sequence[str],
    log: Path,
    environment: Mapping[str, str],
    patience_s: float,
    meanwhile: Callable[[], None] = lambda: None,
) -> Ended:
    others = psutil.Process().children()
    tool = Tool(command, log, environment)
    try:
        (guard,) = (one for one in psutil.Process().children() if one not in others)
        deadline = time.monotonic() + patience_s
        while (status := tool.status()) is None and time.monotonic() < deadline:
            meanwhile()
            time.sleep(_POLL_S)
        meanwhile()
        how = f"did not end in {patience_s:.0f} s" if status is None else describe_exit(status)
        said = tool.last_words()
        left = [] if status is None else _survivors(guard)
        return Ended(status, f"{how}: {said}" if said else how, left)
    finally:
        tool.end()


def _survivors(guard: psutil.Process) -> list[str]:
    """The guard adopts whatever outlives its parent."""
    deadline = time.monotonic() + _LINGER_S
    while True:
        found = []
        with suppress(psutil.Error):
            for process in guard.children(recursive=True):
                with suppress(psutil.Error):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        found.append(one_line(" ".join(process.cmdline()), 80))
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(5 * _POLL_S)
