"""The official models, one entry each. A released entry never changes: its hash is frozen."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import transformers

from accelbench.report import ModelInput


class Spec(NamedTuple):
    name: str
    tier: str
    domain: str
    task: str
    build: Callable[[], Any]  # The torch module, with any weights.
    trainable_parameters: int  # The published count, which catches a wrong configuration.
    inputs: list[ModelInput]
    outputs: dict[str, list[int]]
    # By how much a weight scales the signal through it. The first pattern that matches wins.
    gains: dict[str, float]


# A rectifier halves the signal's power, and this restores it.
_RECTIFIED = math.sqrt(2)
_LINEAR = 1.0
# The last layer of a residual branch. Stronger branches make the outputs for different inputs
# more alike, until INT8's rounding is as large as the difference between them.
_RESIDUAL = 0.25

_IMAGE_224 = ModelInput(
    name="pixel_values",
    dtype="float32",
    shape=[1, 3, 224, 224],
    batch_axis=0,
    values="generated images, -2.5 to 2.5",
)

SPECS = [
    Spec(
        name="resnet50",
        tier="UltraFast",
        domain="vision",
        task="image classification",
        build=lambda: transformers.ResNetForImageClassification(
            transformers.ResNetConfig(num_labels=1000)
        ),
        trainable_parameters=25_557_032,
        inputs=[_IMAGE_224],
        outputs={"logits": [1, 1000]},
        gains={
            "*.layer.2.convolution.*": _RESIDUAL,
            "*.shortcut.*": _LINEAR,
            "classifier.*": _LINEAR,
            "*": _RECTIFIED,
        },
    ),
    Spec(
        name="mobilenetv2",
        tier="UltraFast",
        domain="vision",
        task="image classification",
        build=lambda: transformers.MobileNetV2ForImageClassification(
            transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
        ),
        trainable_parameters=3_504_872,
        inputs=[_IMAGE_224],
        outputs={"logits": [1, 1000]},
        gains={
            # The blocks that change the width have no shortcut.
            "*.conv_stem.reduce_1x1.*": _LINEAR,
            **{f"*.layer.{block}.reduce_1x1.*": _LINEAR for block in (0, 2, 5, 9, 12, 15)},
            "*.reduce_1x1.*": _RESIDUAL,
            "classifier.*": _LINEAR,
            "*": _RECTIFIED,
        },
    ),
]
