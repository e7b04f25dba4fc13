"""As much of protobuf's wire format as it takes to put tensors into a serialised model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

_VARINT = 0
_LENGTH_PREFIXED = 2


class Field(NamedTuple):
    number: int
    encoded: bytes  # The whole field, as it stood in the message.
    payload: bytes  # What follows the length; empty for an integer.


def integer(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value)


def header(number: int, length: int) -> bytes:
    """What precedes a string or a nested message of `length` bytes."""
    return _varint(number << 3 | _LENGTH_PREFIXED) + _varint(length)


def nested(number: int, payload: bytes) -> bytes:
    return header(number, len(payload)) + payload


def fields(message: bytes) -> Iterator[Field]:
    """The top-level fields of a message that holds only integers, strings and messages."""
    start = 0
    while start < len(message):
        key, position = _read_varint(message, start)
        value, position = _read_varint(message, position)
        end = position + (value if key & 7 == _LENGTH_PREFIXED else 0)
        yield Field(key >> 3, message[start:end], message[position:end])
        start = end


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index in range(start, len(message)):
        value |= (message[index] & 0x7F) << 7 * (index - start)
        if message[index] < 0x80:
            return value, index + 1
    raise ValueError("the message ends inside a number")
