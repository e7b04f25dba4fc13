"""What the exporter must be told of a model, and the parts that several models share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from accelbench.report import ModelInput
from accelbench.zoo.catalogue import Checkpoint, Probe

Torches = Mapping[str, Any]

# A rectifier halves the signal's power, and this restores it.
RECTIFIED = math.sqrt(2)
LINEAR = 1.0
# The last layer of a residual branch. Stronger branches make the outputs for different inputs
# more alike, until INT8's rounding is as large as the difference between them.
RESIDUAL = 0.25
# Attention spread evenly over a thousand places rounds to nothing in an 8-bit Softmax. In long
# sequences, places are told apart and the queries are sharpened, as training does.
PLACES = 16
SHARP = 3
FAINT = RESIDUAL**2  # The end of a branch of sharp attention, which is louder than an even one.

# Added to the score of what must not be attended to: enough for its share to round to zero. The
# library's own value overflows FP16, and -10,000 leaves INT8 no steps for the real scores.
_MASKED = -128.0


class Input(NamedTuple):
    given: ModelInput
    probe: Probe


class Spec(NamedTuple):
    """A released one never changes: its hash is frozen."""

    name: str
    tier: str
    domain: str
    task: str
    build: Callable[[], Any]  # The torch module, with any weights.
    trainable_parameters: int  # The published count, which catches a wrong configuration.
    inputs: list[Input]
    outputs: dict[str, list[int]]
    # By how much a weight scales the signal through it. The first pattern that matches wins.
    gains: dict[str, float]
    # From the module and its arguments to the outputs by name.
    call: Callable[[Any, Torches], Torches] = lambda module, arguments: module(**arguments)
    # Masks and positions to trace with. The comparison with torch lets the library make its own.
    ready_made: Callable[[Torches], Torches] = lambda _: {}
    prefill_tokens: int | None = None
    checkpoint: Checkpoint | None = None


def image(side: int) -> Input:
    shape = [1, 3, side, side]
    return feed("pixel_values", shape, "generated images, -2.5 to 2.5", Probe(kind="image"))


def feed(name: str, shape: list[int], values: str, probe: Probe) -> Input:
    dtype = "int64" if probe.kind in ("tokens", "mask") else "float32"
    return Input(
        ModelInput(name=name, dtype=dtype, shape=shape, batch_axis=0, values=values), probe
    )


def transformer_gains(*branch_ends: str) -> dict[str, float]:
    return {**{f"*.{name}.weight": RESIDUAL for name in branch_ends}, "*": LINEAR}


def causal_mask(length: int) -> Any:
    return torch.full((1, 1, length, length), _MASKED).triu(1)


def padding_mask(attention_mask: Any) -> Any:
    return attention_mask[:, None, None, :].float() * -_MASKED + _MASKED
