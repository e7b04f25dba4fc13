"""The values and ranges that the config sets for an input, checked against its type and shape."""

from __future__ import annotations

import json
import math
import zlib
from contextlib import suppress
from typing import Any

from accelbench.errors import InputError, one_line
from accelbench.graph import tensors
from accelbench.graph.assume import Plan, write_values
from accelbench.graph.signature import FROM_CONFIG, write_shape
from accelbench.job import ModelRequest
from accelbench.report import ModelInput


def plan(entry: ModelInput, request: ModelRequest) -> Plan | None:
    if entry.name in request.ranges:
        if entry.dtype == "string":
            raise InputError(f"The input {entry.name} is text, and has no range. Set its values.")
        low, high = (_typed(entry, "range", end) for end in request.ranges[entry.name])
        words = f"uniform, within {write_values([low])} to {write_values([high])}, {FROM_CONFIG}"
        return Plan("uniform", words, (), low, high)
    if entry.name not in request.values:
        return None
    values = [_typed(entry, "values", one) for one in request.values[entry.name]]
    counts = {math.prod(entry.shape[axis:]) for axis in range(len(entry.shape) + 1)}
    if len(values) not in counts:
        raise InputError(
            f"The config gives the input {entry.name} {len(values)} values, and an item of it is "
            f"{write_shape(entry.shape)}. Give {' or '.join(map(str, sorted(counts - {0})))}, "
            "or set its shape."
        )
    words = one_line(write_values(values), 200)
    if "..." in words:  # So that two reports show whether they had the same.
        words += f", CRC-32 {zlib.crc32(json.dumps(values).encode()):08x}"
    return Plan("fixed", f"{words}, {FROM_CONFIG}", values)


def _typed(entry: ModelInput, key: str, value: Any) -> Any:
    if entry.dtype == "string":
        return value if isinstance(value, str) else json.dumps(value)
    number = value
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            number = json.loads(value.lower())
    low, high = tensors.limits(entry.dtype)
    if isinstance(number, (int, float)) and low <= number <= high:
        if "float" in entry.dtype:
            return float(number)
        if number == int(number):
            return bool(number) if entry.dtype == "bool" else int(number)
    kind = "numbers with a decimal point" if "float" in entry.dtype else "whole numbers"
    raise InputError(
        f"The config has {one_line(repr(value), 60)} in the {key} of the input {entry.name}, which "
        f"is {entry.dtype}. Write {kind} from {low:.6g} to {high:.6g}, several of them as a list."
    )
