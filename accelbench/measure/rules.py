"""The numbers in the measurement rules (docs/method.md). Changing one means new rules."""

from __future__ import annotations

import math
from typing import NamedTuple

MIN_SECONDS = 2.0
MIN_CALLS = 10
REPEATS = 5


class Tier(NamedTuple):
    name: str
    below_ms: float
    batches: tuple[int, ...]


TIERS = (
    Tier("UltraFast", 1, (1, 2, 4, 8, 16, 32, 64)),
    Tier("Fast", 3, (1, 2, 4, 8, 16)),
    Tier("Mid", 10, (1, 2, 4, 8)),
    Tier("Slow", 30, (1, 2, 4)),
    Tier("VerySlow", math.inf, (1, 2)),
)


def tier_named(name: str) -> Tier:
    return next(tier for tier in TIERS if tier.name == name)


def tier_for(p50_ms: float) -> Tier:
    return next(tier for tier in TIERS if p50_ms < tier.below_ms)


def calls_needed(percent: int) -> int:
    """The fewest calls whose slowest bounds the percentile with 95% confidence."""
    return math.ceil(math.log(0.05) / math.log(percent / 100))
