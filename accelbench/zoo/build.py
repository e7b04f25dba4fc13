"""Write an official model's files, and check them against the catalogue's hash."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from accelbench.errors import InputError, one_line
from accelbench.zoo import assemble, checkpoints, published, room, weights
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.digests import OnProgress, Tally, joint_hash

_REINSTALL = "Reinstall accelbench and numpy."


def build(
    entry: Entry, paths: Sequence[Path], on_progress: OnProgress, checkpoint: Path | None
) -> None:
    """`paths` are in a folder that is this build's own."""
    folder = paths[0].parent
    is_published = entry.weights == "published"
    try:
        weightless, recipe = assemble.shipped(entry.name)
        sources = published.shipped_sources(entry.name) if is_published else {}
    except (OSError, msgspec.DecodeError) as error:
        raise _damaged(entry, error) from error
    room.require_disk(entry, folder.parent)
    values: assemble.Values = functools.partial(weights.chunks, entry.name)
    if is_published:
        file = checkpoints.obtain(entry, checkpoint, folder, on_progress)
        values = published.Reader(file, sources).chunks
    tally = Tally("assembling", entry.size_bytes, on_progress)
    try:
        found = write(paths, assemble.assemble(weightless, recipe, values, entry.data_file), tally)
    except ValueError as error:
        raise _damaged(entry, error) from error
    if found != entry.sha256:
        raise InputError(
            f"{entry.label} was assembled with SHA-256 {found[:12]}, "
            f"not the official {entry.sha256[:12]}. {_REINSTALL}"
        )


def write(paths: Sequence[Path], contents: Sequence[Iterable[bytes]], tally: Tally) -> str:
    """Returns the model's hash."""
    pairs = zip(paths, contents, strict=True)
    return joint_hash([tally.digest(_written(path, pieces)) for path, pieces in pairs])


def _written(path: Path, pieces: Iterable[bytes]) -> Iterator[bytes]:
    with path.open("wb") as file:
        for piece in pieces:
            file.write(piece)
            yield piece
        # Or the kernel would write the file back during the measurement that follows.
        file.flush()
        os.fsync(file.fileno())


def _damaged(entry: Entry, error: Exception) -> InputError:
    return InputError(
        f"The shipped files of {entry.name} are damaged ({one_line(str(error))}). {_REINSTALL}"
    )
