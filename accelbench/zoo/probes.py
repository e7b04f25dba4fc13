"""The inputs that an official model is run on, and its right outputs for them.

The shipped outputs hold only while the inputs repeat bit for bit, so an image is drawn in
integers and becomes float32 in one exactly rounded division.
"""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelbench.measure.feeds import ITEM_COUNT, Tensors, stack
from accelbench.report import Weights
from accelbench.zoo.catalogue import Entry, Facts, Probe, read_shipped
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
# Sentences differ in length, so that a backend that drops the mask is seen.
_EIGHTHS_FILLED = (8, 6, 3, 7, 4)


def input_items(facts: Facts, salt: str = "") -> list[Tensors]:
    """`ITEM_COUNT` dissimilar inputs at batch 1. The shipped outputs are for no `salt`."""
    drawn = {
        given.name: _draw(f"{facts.name}/{given.name}{salt}", facts.probes[given.name], given.shape)
        for given in facts.inputs
    }
    return [{name: items[index] for name, items in drawn.items()} for index in range(ITEM_COUNT)]


def sample_outputs(entry: Entry) -> list[Tensors]:
    """What ONNX Runtime's CPU provider, unoptimised, returns for each input item, condensed."""
    with np.load(io.BytesIO(read_shipped(outputs_file(entry.name, entry.weights)))) as archive:
        stacked = {name: archive[name] for name in entry.outputs}
    return [{name: items[index] for name, items in stacked.items()} for index in range(ITEM_COUNT)]


def stacked_outputs(
    entry: Entry, orders: Iterable[Sequence[int]], names: Iterable[str]
) -> list[Tensors]:
    """The right values of those outputs for each call, whose rows hold the items of its order."""
    samples, axes = sample_outputs(entry), dict.fromkeys(names, 0)
    return [stack(samples, order, axes) for order in orders]


def outputs_file(name: str, weights: Weights) -> str:
    return f"data/{name}{'.published' * (weights == 'published')}.outputs.npz"


def _draw(seed: str, probe: Probe, shape: Sequence[int]) -> Sequence[NDArray[Any]]:
    if probe.kind == "image":
        return images(seed, shape)
    if probe.kind == "spectrogram":  # Each band is a channel, so that each has a level of its own.
        return [
            image.reshape(shape) / np.float32(2)
            for image in images(seed, [*shape[:2], 1, shape[2]])
        ]
    stream = Stream(seed)
    if probe.kind == "embeddings":
        levels = stream.integers(-_WHITE, _WHITE, ITEM_COUNT, *shape)
        return list(levels.astype(np.float32) / np.float32(_WHITE))
    width = shape[-1]
    lengths = [width * eighths // 8 for eighths in _EIGHTHS_FILLED]
    if probe.kind == "mask":
        return [(np.arange(width) < length).astype(np.int64)[None] for length in lengths]
    return [_sentence(stream, probe, width, length)[None] for length in lengths]


def _sentence(stream: Stream, probe: Probe, width: int, length: int) -> NDArray[np.int64]:
    """A model with no padding token gets a full row."""
    ids = stream.ids(probe.low, probe.high, width)
    if probe.first is not None:
        ids[0] = probe.first
    if probe.padding is not None:
        ids[length:] = probe.padding
    if probe.last is not None:
        ids[length - 1] = probe.last
    return ids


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
