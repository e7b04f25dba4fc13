"""The file that `-o` names: refused early if it may not be written, and written all or nothing."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from accelbench.errors import InputError
from accelbench.zoo import cache


def require_writable(
    target: Path, sources: Sequence[Path], force: bool, example: str = "out.onnx"
) -> None:
    """Not even `force` replaces one of the `sources`, by whatever name or link."""
    with _explained(target):
        # As it will be once its folders are made: `new/../m.onnx` does not exist until then.
        place = Path(os.path.realpath(target.parent), target.name)
        if place.is_dir() or target.name == "..":
            raise InputError(f"{target} is a folder. Give -o a file, such as {example}.")
        if place.exists() and any(one.exists() and place.samefile(one) for one in sources):
            raise InputError(f"{target} is the source. Give -o another file.")
        if _is_in_cache(target):
            raise InputError(f"{target} is in the cache of official models. Give -o another file.")
        if os.path.lexists(place) and not (force and place.is_file()):
            replaced = ", or --force to replace it" * place.is_file()
            raise InputError(f"{target} exists already. Give -o another file{replaced}.")
    if not can_make(target):
        raise InputError(f"Cannot write in {_nearest_folder(target)}. Give -o a file elsewhere.")


def can_make(target: Path) -> bool:
    """With any folders that are missing on the way to it."""
    folder = _nearest_folder(target)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)  # noqa: PTH112


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A hidden folder on the target's file system. Whatever is not published goes with it."""
    with _explained(target):
        folder = tempfile.mkdtemp(".partial", ".accelbench-", _nearest_folder(target))
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def publish(staged: Sequence[Path], target: Path) -> None:
    """The first file becomes `target`, once the others lie beside it under their own names."""
    with _explained(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = {one: target.with_name(one.name) for one in staged[1:]}
        if any(map(os.path.lexists, beside.values())):
            target.unlink(missing_ok=True)  # An older model must not meet the new weights.
        for file, place in (*beside.items(), (staged[0], target)):
            file.replace(place)


def copy(made: Path, target: Path) -> None:
    with staging(target) as folder:
        publish([shutil.copyfile(made, folder / target.name)], target)


def _is_in_cache(target: Path) -> bool:
    models = os.path.realpath(cache.folder())
    places = (os.path.realpath(target), os.path.realpath(target.parent))
    return any(Path(place).is_relative_to(models) for place in places)


def _nearest_folder(target: Path) -> Path:
    return next(one for one in target.absolute().parents if os.path.lexists(one))


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Give -o another file."
        ) from None
