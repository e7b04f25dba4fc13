"""The inputs that an official model is run on, and its right outputs for them.

The shipped outputs hold only while the inputs repeat bit for bit, so an image is drawn in
integers and becomes float32 in one exactly rounded division.
"""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from accelbench.measure.feeds import ITEM_COUNT, Tensors
from accelbench.zoo.catalogue import Facts, read_shipped
from accelbench.zoo.seeding import Stream

# In grey levels either side of mid-grey. 127 of them make 2.49, as in a normalised photograph.
_WHITE = 127
_LEVELS_PER_UNIT = 51
_BRIGHTNESS = 56
_TINT = 64
_PATCHES = 24
_STRIPES = 16
_GRAIN = 4

# Down and across. Pooling forgets where things are, so images must differ in colour and texture.
_STRIPE_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2))


def input_items(entry: Facts) -> list[Tensors]:
    """`ITEM_COUNT` dissimilar inputs at batch 1."""
    drawn = {spec.name: images(f"{entry.name}/{spec.name}", spec.shape) for spec in entry.inputs}
    return [{name: items[index] for name, items in drawn.items()} for index in range(ITEM_COUNT)]


def sample_outputs(entry: Facts) -> list[Tensors]:
    """What ONNX Runtime's CPU provider, unoptimised, returns for each of `input_items`."""
    with np.load(io.BytesIO(read_shipped(f"data/{entry.name}.outputs.npz"))) as archive:
        stacked = {name: archive[name] for name in entry.outputs}
    return [{name: items[index] for name, items in stacked.items()} for index in range(ITEM_COUNT)]


def images(seed: str, shape: Sequence[int]) -> list[NDArray[np.float32]]:
    """`ITEM_COUNT` arrays of shape [1, C, H, W], each with its own brightness, tint and texture."""
    stream = Stream(seed)
    # Dealt from even steps rather than drawn, so that no seed makes two images alike.
    brightness = stream.shuffled(_steps(_BRIGHTNESS))
    tints = np.array([stream.shuffled(_steps(_TINT)) for _ in range(shape[1])], np.int32)
    tints -= tints.sum(axis=0, dtype=np.int32) // len(tints)  # Leave the brightness as dealt.
    directions = stream.shuffled(range(len(_STRIPE_DIRECTIONS)))
    drawn = []
    for index in range(ITEM_COUNT):
        levels = stream.integers(-_GRAIN, _GRAIN, *shape)
        levels += brightness[index] + tints[:, index, None, None]
        levels += _patches(stream, shape)
        levels += _stripes(stream, shape, *_STRIPE_DIRECTIONS[directions[index]])
        drawn.append(levels.clip(-_WHITE, _WHITE).astype(np.float32) / np.float32(_LEVELS_PER_UNIT))
    return drawn


def _steps(limit: int) -> list[int]:
    return [2 * limit * step // (ITEM_COUNT - 1) - limit for step in range(ITEM_COUNT)]


def _patches(stream: Stream, shape: Sequence[int]) -> NDArray[np.int32]:
    """A coarse grid of flat colours."""
    *planes, height, width = shape
    rows, columns = stream.integers(3, 8, 2).tolist()
    colours = stream.integers(-_PATCHES, _PATCHES, *planes, rows, columns)
    row_of = np.arange(height) * rows // height
    column_of = np.arange(width) * columns // width
    return colours[..., row_of[:, None], column_of]


def _stripes(stream: Stream, shape: Sequence[int], down: int, across: int) -> NDArray[np.int32]:
    *_, height, width = shape
    thickness = stream.integers(2, 12, 1).item()
    band = (np.arange(height)[:, None] * down + np.arange(width) * across) // thickness
    return np.where(band % 2, np.int32(_STRIPES), np.int32(-_STRIPES))
