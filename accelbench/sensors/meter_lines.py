"""What a line printed by a power command or a chamber's command means."""

from __future__ import annotations

import re

from accelbench.errors import one_line
from accelbench.sensors.base import SensorError

_MOST_WATTS = 100_000
_LEAST_WATTS = 1e-6
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # Tools colour their output on a terminal.
_READING = re.compile(r'"?([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(mW|kW|[Ww])?"?')
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_DEGREES = re.compile(r'"?([-+]?\d{1,3}(?:[.,]\d+)?)\s*(?:°?\s*C)?"?', re.IGNORECASE)
_CHAMBER_C = (-100, 300)
_WATTS_PER = {"mW": 1e-3, "kW": 1e3}


def parse_watts(line: str) -> float | None:
    """None for a blank line."""
    if not (text := _bare(line)):
        return None
    match = _READING.fullmatch(text)
    if not match:
        raise SensorError(_printed(text, "which is not one reading in watts"))
    if _THOUSANDS_OR_DECIMALS.fullmatch(match[1]):
        raise SensorError(_printed(text, "where the comma could mean thousands; print a point"))
    watts = float(match[1].replace(",", ".")) * _WATTS_PER.get(match[2], 1)
    if not _LEAST_WATTS <= watts <= _MOST_WATTS:
        raise SensorError(_printed(text, "which no running device draws"))
    return watts


def parse_celsius(line: str) -> float | None:
    """None for a blank line."""
    if not (text := _bare(line)):
        return None
    match = _DEGREES.fullmatch(text)
    if match and _CHAMBER_C[0] <= (celsius := float(match[1].replace(",", "."))) <= _CHAMBER_C[1]:
        return celsius
    raise SensorError(
        f"the chamber command printed {one_line(text[:200], 60)!r}, not one reading in Celsius"
    )


def _bare(line: str) -> str:
    return _COLOUR.sub("", line).strip("\ufeff\0 \t\r")


def _printed(text: str, problem: str) -> str:
    return f"the power command printed {one_line(text[:200], 60)!r}, {problem}"
