"""The line of a TOML text on which a key or a list's item stands. No parser tells that."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelbench.config import parse_toml
from accelbench.errors import InputError

Place = Sequence[str | int]  # Keys and indexes, from the top down.

_CLOSINGS = ("", "\n]", "\n]]", "\n]}", "\n]}]")  # For a text that is cut inside a list.


def line_of(text: str, place: Place) -> int:
    """The length of the shortest beginning that has the place, or as much of it as the text has."""
    lines = text.split("\n")

    def depth(count: int) -> int:
        for closing in _CLOSINGS:
            with suppress(InputError):
                return _depth(parse_toml("\n".join(lines[:count]) + closing, Path()), place)
        return -1

    whole = depth(len(lines))
    found = bisect.bisect_left(range(len(lines)), True, key=lambda count: depth(count) == whole)
    return max(1, found)


def plain_key(written: str) -> str:
    return written.strip().lower().replace("-", "_").replace(" ", "_")


def _depth(value: Any, place: Place) -> int:
    for depth, step in enumerate(place):
        if isinstance(step, int) and isinstance(value, list) and step < len(value):
            value = value[step]
        elif isinstance(step, str) and isinstance(value, dict):
            spellings = (one for one in value if plain_key(one) == step)
            if (key := step if step in value else next(spellings, None)) is None:
                return depth
            value = value[key]
        # One table may stand for a list of them.
        elif not (step == 0 and isinstance(value, dict)):
            return depth
    return len(place)
