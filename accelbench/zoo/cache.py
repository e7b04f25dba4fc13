"""Keep each official model on disk, and never hand out one that misses its hash."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.zoo.catalogue import Entry

_MB = 2**20
_ELSEWHERE = f"set {paths.HOME_VARIABLE} to another folder"
_REINSTALL = "Reinstall accelbench and numpy."


def model_path(entry: Entry) -> Path:
    return paths.cache_dir() / "models" / f"{entry.name}-{entry.sha256[:12]}.onnx"


def is_cached(entry: Entry) -> bool:
    """Whether a file of the right size is there. Only `ensure` looks inside it."""
    try:
        return model_path(entry).stat().st_size == entry.size_bytes
    except OSError:
        return False


def ensure(
    entry: Entry, on_progress: Callable[[float], None] | None = None
) -> Literal["cached", "built", "rebuilt"]:
    """Leave the verified model at `model_path`. A build reports the share written, up to 1."""
    # Before the lock, so that a read-only cache serves the models it holds.
    if _is_intact(entry):
        return "cached"
    path = model_path(entry)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path.parent):
            if _is_intact(entry):  # Another process built it while this one waited.
                return "cached"
            damaged = path.exists()
            path.unlink(missing_ok=True)
            _build(entry, path, on_progress)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise InputError(
            f"Cannot write {one_line(str(path))}: {error.strerror or error}. "
            f"{'Free some space' if full else 'Make that path writable'}, or {_ELSEWHERE}."
        ) from error
    return "rebuilt" if damaged else "built"


def _is_intact(entry: Entry) -> bool:
    if not is_cached(entry):
        return False
    digest = hashlib.sha256()
    try:
        with model_path(entry).open("rb") as file:
            while chunk := file.read(_MB):
                digest.update(chunk)
    except OSError:
        return False
    return digest.hexdigest() == entry.sha256


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # On the folder itself, so that there is no lock file. The kernel drops it if its holder dies.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _build(entry: Entry, path: Path, on_progress: Callable[[float], None] | None) -> None:
    # One name will do under the lock, so each build clears what a killed one left.
    partial = path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    _require_space(entry, path.parent)
    digest = hashlib.sha256()
    try:
        with partial.open("xb") as file:
            for piece in _pieces(entry):
                file.write(piece)
                digest.update(piece)
                if on_progress:
                    on_progress(min(1.0, file.tell() / entry.size_bytes))
            # Or the kernel would write the file back during the measurement that follows.
            file.flush()
            os.fsync(file.fileno())
        if digest.hexdigest() != entry.sha256:
            raise InputError(
                f"{entry.name} was assembled with SHA-256 {digest.hexdigest()[:12]}, "
                f"not the official {entry.sha256[:12]}. {_REINSTALL}"
            )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _pieces(entry: Entry) -> Iterator[bytes]:
    # Imported here because it brings numpy, which listing the cache should not pay for.
    from accelbench.zoo.assemble import shipped_model

    try:
        yield from shipped_model(entry.name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The shipped files of {entry.name} are damaged ({one_line(str(error))}). {_REINSTALL}"
        ) from error


def _require_space(entry: Entry, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if free < entry.size_bytes:
        raise InputError(
            f"{entry.name} needs {entry.size_bytes / _MB:.1f} MB in {one_line(str(folder))}, "
            f"which has {free / _MB:.1f} MB free. Free some space, or {_ELSEWHERE}."
        )
