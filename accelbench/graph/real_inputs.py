"""A user's own input values, from an .npz file with an array for each input that it sets."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.declaration import Declared
from accelbench.errors import InputError, one_line, suggest
from accelbench.graph import tensors
from accelbench.graph.batch_axis import Axes
from accelbench.graph.signature import FROM_FILE, write_shape
from accelbench.measure.feeds import Tensors
from accelbench.report import ModelInput

LIMIT_MB = 1024
_HOW = "Save it with numpy.savez(FILE, NAME=array), an array for each input."
_NO_OBJECTS = "Save text as array.astype(str), and items of one shape as one array."


def read(path: Path) -> Tensors:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LIMIT_MB * 2**20:
                raise InputError(f"{path} unpacks to over {LIMIT_MB} MB. Five items are enough.")
        with np.load(path, allow_pickle=False) as arrays:
            found = {name: arrays[name] for name in arrays.files}
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        how = _NO_OBJECTS if "allow_pickle" in str(error) else _HOW
        raise InputError(f"Cannot read {path}: {one_line(str(error), 120)}. {how}") from None
    if not found or not all(isinstance(array, np.ndarray) for array in found.values()):
        raise InputError(f"{path} does not hold arrays. {_HOW}")
    return found


def shapes(real: Tensors, declared: Sequence[Declared], axes: Axes) -> dict[str, list[int]]:
    """The arrays settle free sizes. Several items for a model with a fixed batch settle none."""
    known = {entry.name: entry.shape for entry in declared}
    found = {}
    for name, array in real.items():
        if name not in known:
            hint = suggest(name, known) if known else "It has no inputs."
            raise InputError(f"The model has no input {name!r}, which --inputs gives. {hint}")
        shape = found[name] = list(array.shape)
        own, axis = known[name] or [], axes.get(name) or 0
        size = own[axis] if axis < min(len(own), len(shape)) else None
        if isinstance(size, int) and size and shape[axis] % size == 0:
            shape[axis] = size
    return found


def substitute(
    real: Tensors, inputs: Sequence[ModelInput], generated: Sequence[Tensors], axes: Axes
) -> tuple[list[ModelInput], list[Tensors]]:
    described, items = list(inputs), [dict(item) for item in generated]
    for index, entry in enumerate(inputs):
        if entry.name in real:
            own = cut(entry, real[entry.name], len(items), axes.get(entry.name) or 0)
            digest = zlib.crc32(b"".join(item.tobytes() for item in own))
            words = f"{len(own)} item{'s' * (len(own) > 1)} {FROM_FILE}, CRC-32 {digest:08x}"
            described[index] = replace(entry, values=words)
            for number, item in enumerate(items):
                item[entry.name] = own[number % len(own)]
    return described, items


def cut(entry: ModelInput, array: NDArray[Any], most: int, fixed_axis: int) -> list[NDArray[Any]]:
    """Cut along the batch axis. That of a model with a fixed batch is `fixed_axis`."""
    items = [array]
    if array.ndim and array.ndim == len(entry.shape):
        axis = fixed_axis if entry.batch_axis is None else entry.batch_axis
        size = max(1, entry.shape[axis])
        starts = range(0, min(array.shape[axis] - size + 1, most * size), size)
        items = [array.take(range(start, start + size), axis) for start in starts] or items
    if list(items[0].shape) != entry.shape:
        raise InputError(
            f"--inputs gives {entry.name} the shape {write_shape(array.shape)}, and an item of it "
            f"is {write_shape(entry.shape)}. Save whole items, joined along the batch axis."
        )
    return [_converted(entry, item) for item in items]


def _converted(entry: ModelInput, item: NDArray[Any]) -> NDArray[Any]:
    if entry.dtype == "string" and item.dtype.kind in "US":
        return np.char.decode(item, "utf-8", "replace") if item.dtype.kind == "S" else item
    if entry.dtype != "string" and item.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = item.astype(tensors.carrier(entry.dtype), order="C")
            low, high = tensors.limits(entry.dtype)
            fits = ~np.isfinite(item) | ((low <= converted) & (converted <= high))
        if fits.all() and (converted.dtype.kind == "f" or np.array_equal(converted, item)):
            return converted
    raise InputError(
        f"--inputs gives {entry.name} values of type {item.dtype} that do not fit its type, "
        f"{entry.dtype}. Convert them before saving."
    )
