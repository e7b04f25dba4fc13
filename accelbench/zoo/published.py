"""Read an official graph's weights out of its publisher's checkpoint."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from accelbench.zoo.catalogue import read_shipped
from accelbench.zoo.weights import Weight

_HEADER_LENGTH_BYTES = 8
_CHUNK_VALUES = 2**18
_BATCH_NORM_EPSILON = np.float32(1e-5)


class Source(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where one weight is in the checkpoint."""

    key: str
    transposed: bool = False
    batch_norm: str | None = None  # The layer that is folded into it, by its keys' prefix.


class _Stored(msgspec.Struct):
    shape: list[int] = []
    data_offsets: tuple[int, int] = (0, 0)


def shipped_sources(name: str) -> dict[str, Source]:
    return msgspec.json.decode(read_shipped(f"data/{name}.published.json"), type=dict[str, Source])


class Reader:
    """Of a float32 safetensors file whose hash has been checked.

    The safetensors package maps the whole file, and a board that builds from a folder lacks it.
    """

    def __init__(self, path: Path, sources: Mapping[str, Source]) -> None:
        self._path, self._sources = path, sources
        with path.open("rb") as file:
            length = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
            self._stored = msgspec.json.decode(file.read(length), type=dict[str, _Stored])
        self._start = _HEADER_LENGTH_BYTES + length

    def chunks(self, weight: Weight) -> Iterator[bytes]:
        source = self._sources[weight.name]
        if source.batch_norm:
            yield self._folded(source.key, source.batch_norm).astype("<f4").tobytes()
        elif source.transposed:
            yield self._whole(source.key).T.tobytes()
        else:
            count = math.prod(weight.shape)
            for first in range(0, count, _CHUNK_VALUES):
                yield self._read(source.key, first, min(_CHUNK_VALUES, count - first)).tobytes()

    def _folded(self, key: str, norm: str) -> NDArray[np.float32]:
        """Each step is one that IEEE 754 rounds exactly, so the bytes are the same everywhere."""
        deviation = np.sqrt(self._whole(f"{norm}.running_var") + _BATCH_NORM_EPSILON)
        scale = self._whole(f"{norm}.weight") / deviation
        values = self._whole(key)
        if key == f"{norm}.bias":
            values -= self._whole(f"{norm}.running_mean") * scale
        else:
            values *= scale[:, None, None, None]
        return values

    def _whole(self, key: str) -> NDArray[np.float32]:
        shape = self._stored[key].shape
        return self._read(key, 0, math.prod(shape)).reshape(shape)

    def _read(self, key: str, first: int, count: int) -> NDArray[np.float32]:
        offset = self._start + self._stored[key].data_offsets[0] + 4 * first
        return np.fromfile(self._path, "<f4", count, offset=offset)
