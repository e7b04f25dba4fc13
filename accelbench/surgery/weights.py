"""Models whose large tensors stay on disk until they are written somewhere else.

Such a tensor is external data with an absolute location, even where it lies inside the model's own
file. So a model of any size is edited in the memory of its graph, and saved a block at a time.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from numpy.typing import NDArray

from accelbench.errors import InputError
from accelbench.graph import external, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.zoo.protobuf import header

LARGEST_FILE = 2**31 - 2**26  # Protobuf's limit, less room for the graph.
_SMALL_BYTES = 1024
_INDEX_BYTES = 2**16  # Shapes and positions decide what the graph does, so they are read.
_INDEX_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
_HOLDERS = {"GraphProto", "FunctionProto", "NodeProto", "AttributeProto", "TensorProto"}
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_BLOCK = 2**20
_PAGE = 4096  # A runtime can map a weight that begins on a page.


class _Span(NamedTuple):
    path: Path
    offset: int
    length: int


class _Held(NamedTuple):
    """A tensor in memory, which is serialised only when its turn comes."""

    tensor: onnx.TensorProto
    length: int


_Piece = bytes | _Span | _Held


def read(path: Path) -> onnx.ModelProto:
    """For a file that `graph.file.read_model` and `graph.external.weight_files` have accepted."""
    path = path.absolute()
    found: list[tuple[int, int]] = []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        lean = _lean(data, 0, len(data), onnx.ModelProto.DESCRIPTOR, found)
    model = onnx.ModelProto.FromString(lean)
    external.read_small(path, model)
    for tensor in walk.every_tensor(model):
        place = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            offset, size = int(place.get("offset", 0)), tensors.size_bytes(tensor)
            _point(tensor, path.parent / place["location"], offset, size)
        elif "\0" in place:
            _point(tensor, path, *found[int(place["\0"])])
        else:
            del tensor.external_data[:]
        span = _span(tensor)
        if span and tensor.data_type in _INDEX_TYPES and span.length <= _INDEX_BYTES:
            bring_in(tensor)
    return model


def is_on_disk(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def array(tensor: onnx.TensorProto) -> NDArray[Any]:
    """Its values, wherever they are. The tensor stays as it is."""
    from onnx import numpy_helper

    if span := _span(tensor):
        raw = b"".join(_blocks(span))
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)
    return numpy_helper.to_array(tensor)


def size_bytes(model: onnx.ModelProto) -> int:
    return sum(map(tensors.size_bytes, walk.every_tensor(model)))


def data_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def write(model: onnx.ModelProto, path: Path, largest: int = LARGEST_FILE) -> list[Path]:
    """One file, or with `data_file(path)` if the tensors pass `largest`. `model` is not changed."""
    files = [path]
    if size_bytes(model) <= largest:
        pieces = _pieces(model, _inline)
    else:
        files.append(data_file(path))
        with files[1].open("wb") as data:
            pieces = _pieces(model, lambda tensor: _moved(tensor, data, files[1].name))
        if not files[1].stat().st_size:
            files.pop().unlink()
    with path.open("wb") as file:
        file.writelines(_bytes(pieces))
    return files


def _lean(data: mmap.mmap, at: int, end: int, message: Any, found: list[tuple[int, int]]) -> bytes:
    """The message, with a number in `found` in place of each large tensor's values."""
    kept = bytearray()
    while at < end:
        key, payload = _varint(data, at)
        number, kind = divmod(key, 8)
        length = _FIXED_BYTES.get(kind, 0)
        if kind in (_VARINT, _LENGTH_PREFIXED):
            value, payload = _varint(data, payload)
            length = value * (kind == _LENGTH_PREFIXED)
        stop, field = payload + length, message.fields_by_number.get(number)
        inner = field and field.message_type
        if length > _SMALL_BYTES and inner and inner.name in _HOLDERS:
            body = _lean(data, payload, stop, inner, found)
            kept += header(number, len(body)) + body
        elif length > _SMALL_BYTES and field and field.name == "raw_data":
            mark = onnx.StringStringEntryProto(key="\0", value=str(len(found)))
            kept += onnx.TensorProto(external_data=[mark]).SerializeToString()
            found.append((payload, length))
        else:
            kept += data[at:stop]
        at = stop
    return bytes(kept)


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _point(tensor: onnx.TensorProto, location: Path | str, offset: int, length: int) -> None:
    del tensor.external_data[:]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def _span(tensor: onnx.TensorProto) -> _Span | None:
    if not is_on_disk(tensor):
        return None
    place = {entry.key: entry.value for entry in tensor.external_data}
    return _Span(Path(place["location"]), int(place["offset"]), int(place["length"]))


def bring_in(tensor: onnx.TensorProto) -> None:
    if span := _span(tensor):
        tensor.raw_data = b"".join(_blocks(span))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _blocks(span: _Span) -> Iterator[bytes]:
    left = span.length
    try:
        with span.path.open("rb") as file:
            file.seek(span.offset)
            while left and (block := file.read(min(left, _BLOCK))):
                left -= len(block)
                yield block
    except OSError as error:
        raise InputError(f"Cannot read {span.path}: {error.strerror}. Check the file.") from None
    if left:
        raise InputError(f"{span.path} changed while it was being read. Run this again.")


def _pieces(message: Any, place: Callable[[onnx.TensorProto], list[_Piece]]) -> list[_Piece]:
    kind = message.DESCRIPTOR.name
    if kind == "TensorProto":
        return place(message)
    if kind in ("NodeProto", "ValueInfoProto") and next(walk.every_tensor(message), None) is None:
        return [message.SerializeToString()]
    pieces: list[_Piece] = []
    for field, value in message.ListFields():
        if field.message_type is None:
            pieces.append(type(message)(**{field.name: value}).SerializeToString())
            continue
        for one in [value] if hasattr(value, "ListFields") else value:
            inner = _pieces(one, place)
            length = sum(len(it) if isinstance(it, bytes) else it.length for it in inner)
            pieces += [header(field.number, length), *inner]
    return pieces


def _inline(tensor: onnx.TensorProto) -> list[_Piece]:
    if span := _span(tensor):
        return [_described(tensor).SerializeToString() + header(_RAW_DATA, span.length), span]
    return [_Held(tensor, tensor.ByteSize())]


def _moved(tensor: onnx.TensorProto, data: BinaryIO, location: str) -> list[_Piece]:
    span = _span(tensor)
    least = _INDEX_BYTES if tensor.data_type in _INDEX_TYPES else _SMALL_BYTES
    if not span and not (tensor.HasField("raw_data") and tensors.size_bytes(tensor) > least):
        return _inline(tensor)
    data.write(bytes(-data.tell() % _PAGE))
    offset = data.tell()
    data.writelines(_blocks(span) if span else [tensor.raw_data])
    pointer = _described(tensor)
    _point(pointer, location, offset, data.tell() - offset)
    return [pointer.SerializeToString()]


def _described(tensor: onnx.TensorProto) -> onnx.TensorProto:
    return onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, name=tensor.name or None)


def _bytes(pieces: Iterable[_Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, _Span):
            yield from _blocks(piece)
        else:
            yield piece if isinstance(piece, bytes) else piece.tensor.SerializeToString()
