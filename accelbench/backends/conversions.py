"""Converted models, cached by the source's hash, the tool's version and its options."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from accelbench import paths
from accelbench.backend_findings import Artifact
from accelbench.backends.base import size_on_disk
from accelbench.errors import InputError
from accelbench.host.disk import bytes_in
from accelbench.report import Conversion
from accelbench.zoo.digests import files_hash

LIMIT_BYTES = 8 * 2**30
_IN_USE_S = 86_400  # A job prepares all its models first, so newer ones are never dropped.
_RECORD, _MADE, _PARTIAL = "conversion.json", "model", "partial-"


class Stored(NamedTuple):
    """A folder of the cache. One that is unfinished or damaged has only its size."""

    home: Path
    size_bytes: int
    step: Conversion | None
    origin_sha256: str | None  # Of the model that its chain of steps began with.


def folder() -> Path:
    return paths.cache_dir() / "conversions"


def convert(
    source: Artifact,
    make: Callable[[Path, Path], None],
    *,
    suffix: str,
    tool: str,
    version: str,
    options: Mapping[str, str],
    note: str = "",
) -> Artifact:
    """`make(copy, target)` writes `target`, and any files that go with it beside it.

    It is given a copy of the source, in a folder where it may leave anything, since some
    converters overwrite their input. `options` must hold all else that decides the result.
    """
    key = msgspec.json.encode([source.sha256, tool, version, dict(options)], order="sorted")
    home, name = folder() / hashlib.sha256(key).hexdigest()[:32], f"model{suffix}"
    try:
        if (step := _intact(home, name)) is None:
            with scratch_folder() as workshop:
                copy, target = _copy(source, workshop / "source"), workshop / "done" / _MADE / name
                target.parent.mkdir(parents=True)
                started = time.monotonic()
                make(copy, target)
                seconds = time.monotonic() - started
                step = Conversion(
                    tool=tool,
                    version=version,
                    options=dict(options),
                    source_sha256=source.sha256,
                    sha256=files_hash(_files(target)),
                    seconds=seconds,
                )
                (workshop / "done" / _RECORD).write_bytes(msgspec.json.encode(step))
                shutil.rmtree(home, ignore_errors=True)
                (workshop / "done").rename(home)
            _trim()
    except OSError as error:
        raise InputError(
            f"Cannot convert the model in {folder()}: {error}. "
            f"Free some space, or set {paths.HOME_VARIABLE}."
        ) from None
    files = _files(home / _MADE / name)
    return Artifact(
        path=str(files[0]),
        files=list(map(str, files)),
        sha256=step.sha256,
        size_bytes=size_on_disk(*files),
        steps=[*source.steps, replace(step, note=note)],
    )


def stored() -> list[Stored]:
    steps = {home: _step_in(home) for home in sorted(folder().glob("*/")) if home.is_dir()}
    sources = {step.sha256: step.source_sha256 for step in steps.values() if step}

    def origin(sha256: str) -> str:
        for _ in sources:  # Bounded, since a step may give back the file that it was given.
            sha256 = sources.get(sha256, sha256)
        return sha256

    return [
        Stored(home, bytes_in(home), step, origin(step.source_sha256) if step else None)
        for home, step in steps.items()
    ]


def remove(one: Stored) -> int:
    """The bytes that were freed. A conversion that is under way stays."""
    try:
        with _locked(one.home):
            shutil.rmtree(one.home)
    except (BlockingIOError, FileNotFoundError):
        return 0
    except OSError as error:
        raise InputError(f"Cannot remove {one.home}: {error.strerror}. Check its owner.") from None
    return one.size_bytes


def _step_in(home: Path) -> Conversion | None:
    try:
        return msgspec.json.decode((home / _RECORD).read_bytes(), type=Conversion)
    except (OSError, msgspec.DecodeError):
        return None


def _intact(home: Path, name: str) -> Conversion | None:
    try:
        step = msgspec.json.decode((home / _RECORD).read_bytes(), type=Conversion)
        if files_hash(_files(home / _MADE / name)) != step.sha256:
            return None
    except (OSError, msgspec.DecodeError):
        return None
    with suppress(OSError):
        home.touch()
    return replace(step, cached=True)


def _files(main: Path) -> list[Path]:
    return [main, *sorted(one for one in main.parent.rglob("*") if one.is_file() and one != main)]


def _copy(source: Artifact, into: Path) -> Path:
    for file in map(Path, source.files):
        copy = into / file.relative_to(Path(source.path).parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return into / Path(source.path).name


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Locked while it is in use, so that one left by a killed process can be told apart."""
    folder().mkdir(parents=True, exist_ok=True)
    for left in folder().glob(f"{_PARTIAL}*"):
        with suppress(OSError), _locked(left):
            shutil.rmtree(left)
    workshop = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=folder()))
    try:
        with _locked(workshop):
            yield workshop
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _trim() -> None:
    """Drop the least recently used."""
    homes = sorted(
        (record.parent for record in folder().glob(f"*/{_RECORD}")),
        key=lambda home: -home.stat().st_mtime,
    )
    total = 0
    for home in homes:
        total += size_on_disk(home)
        if total > LIMIT_BYTES and time.time() - home.stat().st_mtime > _IN_USE_S:
            shutil.rmtree(home, ignore_errors=True)
