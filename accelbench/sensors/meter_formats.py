"""Watts from a meter's own output: by a column or a pattern, or as sigrok and FNIRSI print it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from accelbench.job import PowerSettings
from accelbench.sensors.base import SensorError
from accelbench.sensors.meter_lines import WATTS_PER, bare, parse_watts, printed, require_running

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "m": 1e-3, "k": 1e3}
_ELECTRIC = rf"([{''.join(_PREFIXES)}]?)([VAW])"
_FACTOR = re.compile(rf"({_NUMBER}) *(?:{_ELECTRIC})?")
_SIGROK_SAMPLE = re.compile(rf"([\w+\- ]{{1,30}}): ({_NUMBER}|-?inf|nan) ?(.*)")
_SIGROK_UNIT = re.compile(rf"{_ELECTRIC}(?: [A-Z/ -]+)?")
_SIGROK_CHANNELS = re.compile(r"; Channels \(\d+/\d+\): (.*)")
# The time, a slot in the packet, volts, amps, and five figures that are not needed.
_FNIRSI_SAMPLE = re.compile(
    rf"\d{{1,10}}\.\d{{3}} [0-3] ({_NUMBER}) ({_NUMBER})(?: {_NUMBER}){{5}}"
)
_FNIRSI_HEADER = "timestamp sample_in_packet"
_USB_DATA_LINES = ("D+", "D-")
_MOST_CHANNELS = 64


class LineReader:
    def __init__(self, settings: PowerSettings) -> None:
        self._unit, self._columns = settings.unit, settings.column
        self._pattern = re.compile(settings.pattern) if settings.pattern else None
        self._header: list[str] = []
        self._sigrok: _Sigrok | None = None
        self._is_fnirsi = self._has_read = False

    def in_blocks(self) -> bool:
        return self._is_fnirsi or self._sigrok is not None

    def watts(self, line: str) -> float | None:
        """None for a line that is no reading, and no fault."""
        if not (text := bare(line)):
            return None
        if self._pattern:
            return self._by_pattern(self._pattern, text)
        is_numbered = any(isinstance(column, int) for column in self._columns)
        if not is_numbered and (self._sigrok or _Sigrok.begins_with(text)):
            self._sigrok = self._sigrok or _Sigrok([str(name) for name in self._columns])
            return self._sigrok.watts(text)
        if self._columns:
            return self._by_column(text)
        if sample := _FNIRSI_SAMPLE.fullmatch(text):
            self._is_fnirsi = True
            return require_running(float(sample[1]) * float(sample[2]), text)
        return None if text.startswith(_FNIRSI_HEADER) else parse_watts(text, self._unit)

    def _by_pattern(self, pattern: re.Pattern[str], text: str) -> float | None:
        if match := pattern.search(text):
            self._has_read = True
            return self._product([group or "" for group in match.groups()], text)
        if self._has_read:
            return None
        raise SensorError(printed(text, "which power.pattern does not match"))

    def _by_column(self, text: str) -> float | None:
        cells = _cells(text)
        lowered = [cell.lower() for cell in cells]
        names = [column.lower() for column in self._columns if isinstance(column, str)]
        if names and set(names) <= set(lowered):
            self._header = lowered
            return None
        if names and not self._header:
            raise SensorError(printed(text, f"and no header with the column {names[0]!r}"))
        places = [
            column - 1 if isinstance(column, int) else self._header.index(column.lower())
            for column in self._columns
        ]
        if max(places) >= len(cells) or (self._header and len(cells) != len(self._header)):
            raise SensorError(printed(text, f"which has {len(cells)} columns; check power.column"))
        return self._product([cells[place] for place in places], text)

    def _product(self, cells: Sequence[str], text: str) -> float:
        """One cell holds power; two hold volts and amps."""
        if len(cells) == 1:
            if (watts := parse_watts(cells[0], self._unit)) is None:
                raise SensorError(printed(text, "where the reading is empty"))
            return watts
        factors = [_FACTOR.fullmatch(cell.strip().replace(",", ".")) for cell in cells]
        found = [factor for factor in factors if factor]
        units = sorted(factor[3] or "" for factor in found)
        if len(found) < len(cells) or units not in (["", ""], ["A", "V"]):
            raise SensorError(printed(text, "where volts and amps were expected"))
        product = math.prod(float(one[1]) * _PREFIXES.get(one[2] or "", 1) for one in found)
        return require_running(product * (1 if any(units) else WATTS_PER[self._unit]), text)


def _cells(text: str) -> list[str]:
    words = text.split()
    has_only_decimal_commas = len(words) > 1 and all(
        re.fullmatch(r"[-+]?\d+,\d+[a-zA-Z]*", word) for word in words if "," in word
    )
    for separator in ("\t", ";", *([] if has_only_decimal_commas else [","])):
        if separator in text:
            return [cell.strip(' "') for cell in text.split(separator)]
    return words


class _Sigrok:
    """`sigrok-cli -O analog`, or `-O csv`. It gives volts and amps apart, and seldom watts."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = [name.lower() for name in wanted]
        self._latest: dict[str, tuple[str, float]] = {}  # Each channel's unit and value.
        self._names: list[str] = []
        self._units: list[str] = []
        self._has_come_round = False

    @staticmethod
    def begins_with(text: str) -> bool:
        sample = _SIGROK_SAMPLE.fullmatch(text)
        is_electric = sample is not None and _SIGROK_UNIT.fullmatch(sample[3]) is not None
        return is_electric or text.startswith(("; CSV generated by", "FRAME-BEGIN"))

    def watts(self, text: str) -> float | None:
        if channels := _SIGROK_CHANNELS.fullmatch(text):
            self._names = [name.strip() for name in channels[1].split(",")]
        elif sample := _SIGROK_SAMPLE.fullmatch(text):
            return self._take(sample[1], sample[2], sample[3], text)
        elif self._names and not text.startswith(";"):
            return self._take_row(text)
        return None

    def _take_row(self, text: str) -> float | None:
        cells = [cell.strip() for cell in text.split(",")][-len(self._names) :]
        if not all(re.fullmatch(rf"{_NUMBER}|-?inf|-?nan", cell) for cell in cells):
            self._units = self._units or cells
            return None
        if len(self._units) != len(cells) or self._units == self._names:
            raise SensorError(printed(text, "with no row of units; use -O analog"))
        for name, number, unit in zip(self._names, cells, self._units, strict=False):
            self._note(name, number, unit)
        return self._combine(text)

    def _take(self, name: str, number: str, unit: str, text: str) -> float | None:
        # Until every channel has been seen, it is not known which to use.
        self._has_come_round |= name in self._latest
        is_used = self._note(name, number, unit)
        if not self._has_come_round or (not is_used and any(map(self._channels, "WA"))):
            return None
        watts = self._combine(text)
        last_needed = "W" if self._channels("W") else "A"
        return watts if self._latest[name][0] == last_needed else None

    def _note(self, name: str, number: str, unit: str) -> bool:
        match = _SIGROK_UNIT.fullmatch(unit)
        if match and (name in self._latest or len(self._latest) < _MOST_CHANNELS):
            self._latest[name] = match[2], float(number) * _PREFIXES.get(match[1], 1)
            return name in self._channels(match[2])
        return False

    def _channels(self, unit: str) -> list[str]:
        return [
            name
            for name, (own, _) in self._latest.items()
            if own == unit
            and (name.lower() in self._wanted if self._wanted else name not in _USB_DATA_LINES)
        ]

    def _combine(self, text: str) -> float:
        watts, volts, amps = map(self._channels, "WVA")
        if len(watts) == 1 or (not watts and len(volts) == len(amps) == 1):
            values = (self._latest[name][1] for name in watts or (*volts, *amps))
            return require_running(math.prod(values), text)
        has = ", ".join(f"{name} ({unit})" for name, (unit, _) in self._latest.items())
        raise SensorError(
            f"sigrok gives {has or 'nothing electric'}; name in power.column one channel of watts, "
            "or one of volts and one of amps"
        )
