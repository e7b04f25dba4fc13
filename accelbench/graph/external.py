"""The files that hold a model's weights, where it keeps them outside itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from accelbench.errors import InputError, one_line
from accelbench.graph import lookalikes, tensors, walk
from accelbench.graph.schema import onnx

_SMALL_BYTES = 1024


class _Span(NamedTuple):
    tensor: onnx.TensorProto
    location: Path
    offset: int


def weight_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    """In name order, each known to be there and to be long enough."""
    needed: dict[Path, int] = {}
    for tensor, location, offset in _spans(path, model):
        needed[location] = max(needed.get(location, 0), offset + tensors.size_bytes(tensor))
    missing = [location for location in needed if not _is_file(path.parent / location)]
    if missing:
        others = f" ({len(missing) - 1} more of its files are too)" * (len(missing) > 1)
        is_link = _is_file(path.resolve().parent / missing[0])
        remedy = f"Give the model as {path.resolve()}" if is_link else "Copy it beside the model"
        raise InputError(f"{_keeps(path, missing[0])}, which is missing{others}. {remedy}.")
    for location, size in needed.items():
        _require_whole(path, location, size)
    return [path.parent / location for location in sorted(needed, key=str)]


def read_small(path: Path, model: onnx.ModelProto) -> None:
    """Bring in shapes and scalars, which a tool told to move every tensor out moves too."""
    for tensor, location, offset in list(_spans(path, model)):
        if 0 <= (size := tensors.size_bytes(tensor)) <= _SMALL_BYTES:
            with (path.parent / location).open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(size)
            tensor.data_location = onnx.TensorProto.DEFAULT


def _spans(path: Path, model: onnx.ModelProto) -> Iterator[_Span]:
    for tensor in walk.every_tensor(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        # Every location, should there be several: a runtime may pick any of them.
        locations = [entry.value for entry in tensor.external_data if entry.key == "location"]
        offset = {entry.key: entry.value for entry in tensor.external_data}.get("offset", "0")
        if not locations or not all(locations) or not re.fullmatch("[0-9]{1,18}", str(offset)):
            raise InputError(
                f"{path} does not say where its weight {one_line(str(tensor.name), 60)} is kept. "
                "Export it again."
            )
        for location in locations:
            if not _stays_inside(location):
                raise InputError(
                    f"{path} keeps weights outside its folder, in {one_line(str(location), 100)}. "
                    "Export it again with the weights beside the model."
                )
            yield _Span(tensor, Path(location), int(offset))


def _stays_inside(location: str | bytes) -> bool:
    """Protobuf hands over text that is not UTF-8 as bytes."""
    if isinstance(location, bytes) or "\0" in location:
        return False
    return not Path(location).is_absolute() and ".." not in Path(location).parts


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A name that is too long.
        return False


def _require_whole(path: Path, location: Path, needed: int) -> None:
    file = path.parent / location
    try:
        size = file.stat().st_size
        with file.open("rb") as opened:
            placeholder = lookalikes.placeholder(opened.read(lookalikes.HEAD_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the file.") from None
    if placeholder:
        raise InputError(f"{_keeps(path, location)}, which is {placeholder}.")
    if size < needed:
        raise InputError(
            f"{_keeps(path, location)}, which is cut short: it has {size:,} of {needed:,} bytes. "
            "Copy or download it again."
        )


def _keeps(path: Path, location: Path) -> str:
    return f"{path} keeps its weights in {one_line(str(location), 100)}"
