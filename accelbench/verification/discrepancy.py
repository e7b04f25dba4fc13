"""Where a report's claims differ from what its evidence gives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

# Allows for another machine's maths library, and for nothing that a person would type.
_SAME_WITHIN = 1e-11
_WORDING = {"detail", "description", "null_reasons", "unofficial_reasons", "warnings"}


class Discrepancy(NamedTuple):
    key: str
    problem: str


def differences(claimed: Any, computed: Any, key: str) -> Iterator[Discrepancy]:
    """Both are plain data. Wording is passed over, since a later release may improve it."""
    if claimed == computed:
        return
    if isinstance(claimed, dict) and isinstance(computed, dict):
        for name in {**computed, **claimed}:
            if name not in _WORDING:
                inner = f"{key}.{name}" if key else name
                yield from differences(claimed.get(name), computed.get(name), inner)
    elif isinstance(claimed, list) and isinstance(computed, list) and len(claimed) == len(computed):
        for index, pair in enumerate(zip(claimed, computed, strict=True)):
            yield from differences(pair[0], pair[1], f"{key}[{index}]")
    elif not (
        isinstance(claimed, float)
        and isinstance(computed, float)
        and math.isclose(claimed, computed, rel_tol=_SAME_WITHIN, abs_tol=1e-15)
    ):
        yield Discrepancy(key, f"is {_show(claimed)}, but the evidence gives {_show(computed)}")


def _show(value: Any) -> str:
    return "a figure" if isinstance(value, dict) else msgspec.json.encode(value).decode()[:80]
