"""Keep each official model on disk, and never hand out one that misses its hash."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.host.disk import bytes_in
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.digests import OnProgress, Tally, files_hash
from accelbench.zoo.room import ELSEWHERE, NoRoomError

_PARTIAL = "partial"


def folder() -> Path:
    return paths.cache_dir() / "models"


def model_path(entry: Entry) -> Path:
    return folder() / f"{entry.name}-{entry.sha256[:12]}.onnx"


def files(entry: Entry) -> list[Path]:
    return [model_path(entry), *([folder() / entry.data_file] if entry.data_file else [])]


def is_cached(entry: Entry) -> bool:
    """Whether files of the right size are there. Only `ensure` looks inside them."""
    try:
        return sum(path.stat().st_size for path in files(entry)) == entry.size_bytes
    except OSError:
        return False


def ensure(
    entry: Entry, on_progress: OnProgress = lambda *_: None, checkpoint: Path | None = None
) -> Literal["cached", "built", "rebuilt"]:
    """Leave the verified model at `model_path`. Without a `checkpoint`, one is downloaded."""
    # Before the lock, so that a read-only cache serves the models it holds.
    if _is_intact(entry, on_progress):
        return "cached"
    with _writing(on_progress):
        # Another process may have built it while this one waited.
        if _is_intact(entry, on_progress):
            return "cached"
        damaged = model_path(entry).exists()
        _remove(files(entry))
        _build(entry, on_progress, checkpoint)
    return "rebuilt" if damaged else "built"


def leftovers(known: Sequence[Entry]) -> list[Path]:
    """What belongs to no whole model: from a killed build, damage, or another release."""
    wanted = {path for entry in known if is_cached(entry) for path in files(entry)}
    return sorted(set(folder().glob("*")) - wanted)


def clear(entries: Sequence[Entry] | None, on_progress: OnProgress = lambda *_: None) -> int:
    """Remove those models, or everything, and return how many bytes that was."""
    if not folder().is_dir():
        return 0
    with _writing(on_progress):
        doomed = list(folder().iterdir())
        if entries is not None:
            doomed = [path for entry in entries for path in files(entry)]
        size = sum(map(bytes_in, doomed))
        _remove(doomed)
    return size


def _is_intact(entry: Entry, on_progress: OnProgress) -> bool:
    try:
        tally = Tally("checking its hash", entry.size_bytes, on_progress)
        return is_cached(entry) and files_hash(files(entry), tally) == entry.sha256
    except OSError:
        return False


def _build(entry: Entry, on_progress: OnProgress, checkpoint: Path | None) -> None:
    # Imported here because it brings numpy, which listing the cache should not pay for.
    from accelbench.zoo.build import build

    # One name will do under the lock, so each build clears what a killed one left.
    partial = folder() / _PARTIAL
    _remove([partial])
    partial.mkdir()
    try:
        written = [partial / path.name for path in files(entry)]
        build(entry, written, on_progress, checkpoint)
        for path in reversed(written):  # The model's own file last, so it never lacks its data.
            path.replace(folder() / path.name)
    finally:
        _remove([partial])


def _remove(doomed: Sequence[Path]) -> None:
    for path in doomed:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def _writing(on_progress: OnProgress) -> Iterator[None]:
    try:
        folder().mkdir(parents=True, exist_ok=True)
        # A lock on the folder itself needs no file. The kernel drops it if its holder dies.
        descriptor = os.open(folder(), os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_progress("waiting for another build", 0.0)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise (NoRoomError if full else InputError)(
            f"Cannot write in {one_line(str(folder()))}: {error.strerror or error}. "
            f"{'Free some space' if full else 'Make that path writable'}, or {ELSEWHERE}."
        ) from error
