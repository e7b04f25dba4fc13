"""How a few dissimilar input items fill the rows of a batch.

The inference process and the output check both build their feeds here, so they agree on
which item is in which row.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

# Odd, so that no power-of-two batch is a whole number of cycles through the items.
ITEM_COUNT = 5


def rounds(rows: int) -> list[list[int]]:
    """The item in each row, for each checked call. Every item is used and every row changes."""
    count = max(2, math.ceil(ITEM_COUNT / rows))
    step = rows if rows < ITEM_COUNT else 1
    return [[(call * step + row) % ITEM_COUNT for row in range(rows)] for call in range(count)]


def stack(
    items: Sequence[Tensors], order: Sequence[int], batch_axes: Mapping[str, int | None]
) -> Tensors:
    """Join items along each tensor's batch axis. A tensor with none comes from the first item."""
    return {
        name: items[order[0]][name].copy()
        if axis is None
        else np.concatenate([items[index][name] for index in order], axis)
        for name, axis in batch_axes.items()
    }
