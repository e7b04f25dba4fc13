"""Parse an ONNX file without reading its weights.

Protobuf parses a message whole, which for a 1.9 GB model takes twice that in memory. So the
wire format is walked first, and the data of each large tensor is left out with a seek.
"""

from __future__ import annotations

from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from accelbench.graph.schema import onnx
from accelbench.zoo.protobuf import header

_SMALL_BYTES = 1024
_INDEX_BYTES = 2**16  # Shapes, offsets and positions decide what the graph does, so they are kept.
_INDEX_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
_DEEPEST = 100  # Protobuf's own limit.
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_DATA = {"raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data"}
# Written one number to a field, by the million in a tree ensemble. No tensor follows them.
_LISTS = {"floats", "ints", "strings", *_DATA}


class CutShortError(DecodeError):
    def __init__(self, needed_bytes: int) -> None:
        self.needed_bytes = needed_bytes


def parse(file: BinaryIO, size: int) -> onnx.ModelProto:
    return onnx.ModelProto.FromString(_without_weights(file, size, onnx.ModelProto.DESCRIPTOR, 0))


def _without_weights(file: BinaryIO, end: int, message: Any, depth: int) -> bytes:
    kept = bytearray()
    data_limit = _SMALL_BYTES
    while (start := file.tell()) < end:
        number, kind = divmod(_varint(file), 8)
        if not number or kind not in (_VARINT, _LENGTH_PREFIXED, *_FIXED_BYTES) or depth > _DEEPEST:
            raise DecodeError
        field = message.fields_by_number.get(number)
        name = field.name if field else ""
        value = _FIXED_BYTES.get(kind) or _varint(file)
        length = 0 if kind == _VARINT else value
        stop = file.tell() + length
        if stop > end:
            raise CutShortError(stop) if name == "graph" and not depth else DecodeError
        if name == "data_type" and value in _INDEX_TYPES:
            data_limit = _INDEX_BYTES
        if field is None or (name in _DATA and length > data_limit):
            file.seek(stop)
        elif field.message_type and length > _SMALL_BYTES:
            inner = _without_weights(file, stop, field.message_type, depth + 1)
            kept += header(number, len(inner)) + inner
        else:
            if name in _LISTS and (kind != _LENGTH_PREFIXED or name == "strings"):
                stop = end
            file.seek(start)
            kept += file.read(stop - start)
    return bytes(kept)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError
