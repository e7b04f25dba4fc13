"""Choose the spread of each seeded weight."""

from __future__ import annotations

import math
from fnmatch import fnmatchcase

from accelbench.zoo.weights import Weight

from .specs import Spec

_BIAS_STD = 0.01


def make_recipe(spec: Spec, shapes: dict[str, list[int]]) -> list[Weight]:
    return [
        Weight(name=name, shape=shape, std=_std(spec, name, shape))
        for name, shape in shapes.items()
    ]


def _std(spec: Spec, name: str, shape: list[int]) -> float:
    if name.endswith(".bias"):
        return _BIAS_STD
    gain = next(gain for pattern, gain in spec.gains.items() if fnmatchcase(name, pattern))
    fan_in = math.prod(shape[1:])
    return round(gain / math.sqrt(fan_in), 6)
