"""From an ONNX model's normalised images to the pixels that a file takes, and back.

All the arrays here are batch x height x width x channel.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accelbench.backends.vendors import NORMALISATIONS
from accelbench.backends.vendors.ports import Array
from accelbench.errors import InputError, one_line

# BT.601: the weights of red, green and blue in luma.
_LUMA = np.array([0.299, 0.587, 0.114])
_TO_CHROMA = np.array([(np.eye(3)[at] - _LUMA) / (2 * (1 - _LUMA[at])) for at in (2, 0)])
_FROM_CHROMA = np.linalg.inv(np.vstack([_LUMA, _TO_CHROMA]))[:, 1:]
# By range: the level of black, and the levels of luma and of chroma in one level of RGB.
_RANGES = {"full": (0, 1.0, 1.0), "video": (16, 219 / 255, 224 / 255)}


@dataclass(frozen=True)
class Normalisation:
    """The model sees `(pixel - mean) / std`. Both are in the order of the model's channels."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    swaps_rb: bool = False

    def to_pixels(self, values: Array) -> Array:
        """Not yet rounded."""
        pixels: Array = np.clip(values * np.array(self.std) + np.array(self.mean), 0, 255)
        return pixels[..., ::-1] if self.swaps_rb else pixels

    def from_pixels(self, pixels: Array) -> Array:
        ordered = pixels[..., ::-1] if self.swaps_rb else pixels
        return np.asarray((ordered - np.array(self.mean)) / np.array(self.std))

    def as_received(self, values: Array, yuv_range: str | None) -> Array:
        """What is left of them once they have been whole pixels: NV12 ones, given its range."""
        exact = self.to_pixels(values)
        kept = from_nv12(to_nv12(exact, yuv_range), yuv_range) if yuv_range else np.rint(exact)
        return self.from_pixels(kept)

    def __str__(self) -> str:
        mean, std = (",".join(f"{one:g}" for one in own) for own in (self.mean, self.std))
        return f"mean {mean} and std {std}" + ", red and blue swapped" * self.swaps_rb


def asked(options: Mapping[str, str]) -> Normalisation | None:
    numbers = {key: _numbers(key, options[key]) for key in ("mean", "std") if key in options}
    name, swaps_rb = options.get("normalisation"), options.get("swap_rb") == "1"
    if name and numbers:
        raise InputError("The option normalisation stands for a mean and a std. Give it or them.")
    if name:
        return Normalisation(*NORMALISATIONS[name], swaps_rb)
    if numbers:
        return Normalisation(numbers.get("mean", (0.0,)), numbers.get("std", (1.0,)), swaps_rb)
    if swaps_rb:
        raise InputError("The option swap_rb applies to pixels. Give normalisation with it.")
    return None


def to_nv12(rgb: Array, yuv_range: str) -> Array:
    """A plane of Y, then one of U and V in turn, with one of each for every 2 x 2 pixels.

    Every colour is kept within RGB's range, so that it is the same whether or not a chip clips.
    """
    black, luma_step, chroma_step = _RANGES[yuv_range]
    batch, height, width, _ = rgb.shape
    blocks = rgb.reshape(batch, height // 2, 2, width // 2, 2, 3).mean(axis=(2, 4))
    chroma = np.clip(np.rint(blocks @ _TO_CHROMA.T * chroma_step), -128, 127)
    while True:
        tint = chroma / chroma_step @ _FROM_CHROMA.T
        darkest = np.ceil(-tint.min(axis=-1) * luma_step)
        brightest = np.floor((255 - tint.max(axis=-1)) * luma_step + 1e-9)
        if not (too_vivid := darkest > brightest).any():
            break
        chroma -= np.sign(chroma) * too_vivid[..., None]
    luma = np.clip(np.rint(rgb @ _LUMA * luma_step), _doubled(darkest), _doubled(brightest))
    planes = luma + black, (chroma + 128).reshape(batch, height // 2, width)
    return np.concatenate(planes, axis=1).astype(np.uint8)


def from_nv12(planes: Array, yuv_range: str) -> Array:
    black, luma_step, chroma_step = _RANGES[yuv_range]
    batch, rows, width = planes.shape
    luma, chroma = np.split(planes.astype(np.float64), [rows * 2 // 3], axis=1)
    tint = (chroma.reshape(batch, -1, width // 2, 2) - 128) / chroma_step @ _FROM_CHROMA.T
    return np.asarray(((luma - black) / luma_step)[..., None] + _doubled(tint))


def _doubled(blocks: Array) -> Array:
    return blocks.repeat(2, axis=1).repeat(2, axis=2)


def _numbers(key: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        numbers = ()
    # A smaller std is in units of 0 to 1, and would round every image to black.
    is_usable = all(math.isfinite(one) and (key == "mean" or one >= 1) for one in numbers)
    if len(numbers) not in (1, 3) or not is_usable:
        example = ",".join(map(str, NORMALISATIONS["imagenet"][key == "std"]))
        raise InputError(
            f"The option {key} cannot be {one_line(text, 60)!r}. Give one number, or one for each "
            f"channel, in the units of a pixel's 0 to 255: {key}={example}"
        )
    return numbers
