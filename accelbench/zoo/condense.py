"""Shrink an official model's outputs to a size that can be shipped.

One item's outputs run to ten megabytes. Each value is added, with a seeded sign, into one of a
thousand sums. Distances between outputs survive that to within a few percent, and unlike a
sample of the values, the sums leave no value unseen.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelbench.measure.feeds import Tensors
from accelbench.report import Model

SUMS = 1024
_BLOCK = 64 * SUMS  # Keeps the temporary arrays out of a soak's memory figures.


def as_checked(model: Model, outputs: Tensors) -> Tensors:
    """In the form that the model's right outputs have."""
    return outputs if model.weights == "own" else condense(outputs)


def condense(outputs: Tensors) -> Tensors:
    """Axis 0 is the batch. An output with at most `SUMS` values a row stays as it is."""
    return {
        name: np.stack([_sums(row.ravel()) for row in tensor])
        if math.prod(tensor.shape[1:]) > SUMS
        else tensor
        for name, tensor in outputs.items()
    }


def _sums(row: NDArray[Any]) -> NDArray[np.float32]:
    # Imported here so that its libraries stay out of the memory of models that do not need it.
    from accelbench.zoo.seeding import Stream

    stream, sums = Stream("signs"), np.zeros(SUMS)
    with np.errstate(all="ignore"):  # NaN and infinity are for the check to report.
        for start in range(0, row.size, _BLOCK):
            block = row[start : start + _BLOCK]
            signed = block * (stream.int16(block.size) >> 15 | 1)
            sums += np.pad(signed, (0, -block.size % SUMS)).reshape(-1, SUMS).sum(0, np.float64)
        return sums.astype(np.float32)
