"""A model's recipe, and the weights that it stands for.

Any change to this arithmetic changes the hash of every official model.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from accelbench.zoo.seeding import Stream

_CHUNK_VALUES = 2**18
_STD_OF_SUM = 2**16 / math.sqrt(3)


class Weight(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A float32 tensor, and the spread of its seeded values."""

    name: str
    shape: list[int]
    std: float
    mean: float = 0.0

    @property
    def size_bytes(self) -> int:
        return 4 * math.prod(self.shape)


def chunks(model: str, weight: Weight) -> Iterator[bytes]:
    """The tensor's little-endian bytes, at most a megabyte at a time.

    Each value is the sum of four uniform draws, which is bell-shaped as trained weights are.
    Uniform weights crowd the ends of the INT8 range, where x86 without VNNI overflows its
    16-bit sums.
    """
    stream = Stream(f"{model}/{weight.name}")
    step = np.float32(weight.std / _STD_OF_SUM)
    for left in range(math.prod(weight.shape), 0, -_CHUNK_VALUES):
        count = min(left, _CHUNK_VALUES)
        values = np.full(count, 2, np.float32)  # Each draw averages -0.5.
        for draw in stream.int16(4 * count).reshape(count, 4).T:
            values += draw  # Exact: the sums stay far below 2**24.
        values *= step
        values += np.float32(weight.mean)
        yield values.astype("<f4", copy=False).tobytes()
