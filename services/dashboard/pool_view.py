"""The spread between the boards of a fleet's pools."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from accelbench import results_folder
from accelbench.errors import InputError
from accelbench.fleet import brief
from accelbench.fleet.folder import Folder
from accelbench.fleet.job import work_in
from accelbench.fleet.spread import spreads
from accelbench.ranking.entries import Entry
from accelbench.ranking.grouping import grouped
from accelbench.ranking.words import plain

from .library import Snapshot


def has_pools(snapshot: Snapshot) -> bool:
    return bool(_pools(snapshot))


def describe(snapshot: Snapshot) -> object:
    pools, entries = _pools(snapshot), list(_comparable(snapshot))
    briefs = []
    for entry in entries:
        with suppress(InputError):  # It has just changed, and the next look will tell.
            path = results_folder.checked_path(snapshot.sources[entry.id])
            briefs.append((entry.file, brief.of_file(path)))
    return {
        "pools": [{"name": name, "boards": len(boards)} for name, boards in pools.items()],
        "spreads": spreads(pools, briefs),
        "results": [(entry.file, entry.id) for entry in entries],
    }


def _pools(snapshot: Snapshot) -> dict[str, list[str]]:
    folder = next((source.within for source in snapshot.sources.values()), None)
    noted = Folder(folder).pools() if folder else {}
    return {plain(name): boards for name, boards in noted.items()}


def _comparable(snapshot: Snapshot) -> Iterator[Entry]:
    """A fleet's reports that verify, of work that was done more than once."""
    verified = (one for one in snapshot.contents.entries if one.standing != "unverifiable")
    for work, entries in grouped(verified, lambda one: work_in(one.file)).items():
        if work and len(entries) > 1:
            yield from entries
