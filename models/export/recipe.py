"""Choose the spread of each seeded weight."""

from __future__ import annotations

import math
from fnmatch import fnmatchcase
from typing import Any

import torch

from accelbench.zoo.weights import Weight

from .clean import Origin
from .spec import Spec

_BIAS_STD = 0.01
_SCALE_SPREAD = 0.05


def make_recipe(spec: Spec, module: Any, origins: dict[str, Origin]) -> list[Weight]:
    return [_weight(spec, module, name, origin.shape) for name, origin in origins.items()]


def _weight(spec: Spec, module: Any, name: str, shape: list[int]) -> Weight:
    if name.endswith(".bias"):
        return Weight(name=name, shape=shape, std=_BIAS_STD)
    gain = next(gain for pattern, gain in spec.gains.items() if fnmatchcase(name, pattern))
    layer, own_shape = (
        module.get_submodule(name.rpartition(".")[0]),
        module.get_parameter(name).shape,
    )
    if any(kind in type(layer).__name__ for kind in ("Norm", "LayerScale")):
        return Weight(name=name, shape=shape, std=gain * _SCALE_SPREAD, mean=float(gain))
    if isinstance(layer, torch.nn.ConvTranspose2d):
        fan_in = own_shape[0]  # Their strides equal their kernels.
    elif isinstance(layer, (torch.nn.Conv1d, torch.nn.Conv2d)):
        fan_in = math.prod(own_shape[1:])
    else:  # A row of a table gets the length that a row of a matrix has.
        fan_in = own_shape[-1]
    return Weight(name=name, shape=shape, std=round(gain / math.sqrt(fan_in), 6))
