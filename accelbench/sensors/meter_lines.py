"""What a line printed by a power command or a chamber's command means."""

from __future__ import annotations

import re

from accelbench.errors import one_line
from accelbench.sensors.base import SensorError
from accelbench.terminal_codes import without_escapes

_MOST_WATTS = 100_000
_LEAST_WATTS = 1e-6
_READING = re.compile(r'"?([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([u\u00b5mk]W|[Ww])?"?')
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_DEGREES = re.compile(r'"?([-+]?\d{1,3}(?:[.,]\d+)?)\s*(?:°?\s*C)?"?', re.IGNORECASE)
_CHAMBER_C = (-100, 300)
WATTS_PER = {"uW": 1e-6, "mW": 1e-3, "W": 1.0, "kW": 1e3}


def parse_watts(line: str, unit: str = "W") -> float | None:
    """None for a blank line. `unit` is that of a number that names none."""
    if not (text := bare(line)):
        return None
    match = _READING.fullmatch(text)
    if not match:
        raise SensorError(
            printed(text, "which is not one reading in watts; set power.column or power.pattern")
        )
    if _THOUSANDS_OR_DECIMALS.fullmatch(match[1]):
        raise SensorError(printed(text, "where the comma could mean thousands; print a point"))
    written = match[2] and match[2].replace("w", "W").replace("\u00b5", "u")
    return require_running(float(match[1].replace(",", ".")) * WATTS_PER[written or unit], text)


def require_running(watts: float, text: str) -> float:
    if not _LEAST_WATTS <= watts <= _MOST_WATTS:
        raise SensorError(printed(text, "which no running device draws"))
    return watts


def parse_celsius(line: str) -> float | None:
    """None for a blank line."""
    if not (text := bare(line)):
        return None
    match = _DEGREES.fullmatch(text)
    if match and _CHAMBER_C[0] <= (celsius := float(match[1].replace(",", "."))) <= _CHAMBER_C[1]:
        return celsius
    raise SensorError(
        f"the chamber command printed {one_line(text[:200], 60)!r}, not one reading in Celsius"
    )


def bare(line: str) -> str:
    return without_escapes(line).strip("\ufeff\0 \t\r")


def printed(text: str, problem: str) -> str:
    return f"the power command printed {one_line(text[:200], 60)!r}, {problem}"
