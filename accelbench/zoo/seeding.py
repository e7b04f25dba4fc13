"""Random bits that are the same on every platform and in every numpy version."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Stream:
    """PCG64's raw output, which numpy keeps stable. Its distributions carry no such promise."""

    def __init__(self, seed: str) -> None:
        digest = hashlib.sha256(seed.encode(errors="surrogateescape")).digest()
        self._bits = np.random.PCG64(int.from_bytes(digest, "little"))

    def int16(self, count: int) -> NDArray[np.int16]:
        """Uniform values. They come in fours, and what is left of the last four is dropped."""
        words = self._bits.random_raw((count + 3) // 4)
        return words.astype("<u8", copy=False).view("<i2")[:count]

    def integers(self, low: int, high: int, *shape: int) -> NDArray[np.int32]:
        """Values from `low` to `high` inclusive, near enough uniform for a span of hundreds."""
        unsigned = self.int16(math.prod(shape)).astype(np.int32) + 2**15
        return (low + unsigned % (high - low + 1)).reshape(shape)

    def ids(self, low: int, high: int, count: int) -> NDArray[np.int64]:
        """Values from `low` to `high` inclusive, for a span as wide as a vocabulary."""
        return low + (self._bits.random_raw(count) % np.uint64(high - low + 1)).astype(np.int64)

    def shuffled(self, values: Sequence[int]) -> list[int]:
        order = np.argsort(self.int16(len(values)), kind="stable")
        return [values[index] for index in order]
