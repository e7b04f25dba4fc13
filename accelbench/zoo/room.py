"""Find out that a model cannot fit before minutes go into building it."""

from __future__ import annotations

import shutil
from pathlib import Path

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.zoo.catalogue import Entry

MB = 2**20
ELSEWHERE = f"set {paths.HOME_VARIABLE} to another folder"
_SPARE_DISK = 64 * MB  # For the run's own files, and more than a daemon needs to keep working.


class NoRoomError(InputError):
    """The model is too large for this machine, which says nothing against the next one."""


def require_disk(entry: Entry, folder: Path, download_bytes: int = 0) -> None:
    needed, free = entry.size_bytes + download_bytes + _SPARE_DISK, shutil.disk_usage(folder).free
    if free < needed:
        raise NoRoomError(
            f"Building it needs {needed / MB:,.0f} MB of disk, and {one_line(str(folder))} has "
            f"{free / MB:,.0f} MB free. Free some space (see `bench cache`), or {ELSEWHERE}."
        )


def require_memory(entry: Entry, reserve_mb: float | None) -> None:
    """Only what is certain. A model that passes and still outgrows memory is stopped as it runs."""
    from accelbench.host.headroom import Headroom

    headroom = Headroom()
    available, reserve = headroom.available(), headroom.reserve(reserve_mb)
    if available - reserve < entry.size_bytes:
        raise NoRoomError(
            f"Its weights alone need {entry.size_bytes / MB:,.0f} MB of memory, and "
            f"{available / MB:,.0f} MB are available, of which memory_reserve_mb keeps "
            f"{reserve / MB:,.0f} MB free. Free some memory, or leave the model out."
        )
