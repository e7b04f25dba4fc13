"""Where accelbench keeps things, and where sensors look."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

HOME_VARIABLE = "ACCELBENCH_HOME"
SYSROOT_VARIABLE = "ACCELBENCH_SYSROOT"
SERVICE_STATE = Path("/var/lib/accelbench/state")


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(os.path.expanduser(value)).absolute() if value else None  # noqa: PTH111


def cache_dir() -> Path:
    """The folder for whatever can be made again: assembled models and a run's scratch files."""
    return _from_environment(HOME_VARIABLE) or platformdirs.user_cache_path("accelbench")


def state_dir() -> Path:
    """The folder for what cannot: a daemon's jobs and results, and keys."""
    home = _from_environment(HOME_VARIABLE)
    return home / "state" if home else platformdirs.user_state_path("accelbench")


def sysroot() -> Path:
    """The folder in which sensors find `sys/`, or a snapshot of one."""
    return _from_environment(SYSROOT_VARIABLE) or Path("/")
