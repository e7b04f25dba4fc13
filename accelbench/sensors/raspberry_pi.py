"""Raspberry Pi: the Pi 5's PMIC, and the firmware's under-voltage and throttle flags."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from accelbench.measure.channels import RAIL, THROTTLE, UNDER_VOLTAGE
from accelbench.report import Channel
from accelbench.sensors import boards, hwmon, tools
from accelbench.sensors.base import (
    TOOL_PERIOD_S,
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    plausible,
    read_number,
)

PMIC_QUERY, FLAGS_QUERY = "vcgencmd pmic_read_adc", "vcgencmd get_throttled"
_PMIC_PERIOD_S = 0.25
_ADC_LINE = re.compile(r"^\s*(\w+)_([AV]) (?:current|volt)\(\d+\)=(-?\d+\.?\d*)[AV]\s*$", re.M)
_FLAGS = (
    f"{UNDER_VOLTAGE}firmware",
    f"{THROTTLE}clock-capped",
    f"{THROTTLE}firmware",
    f"{THROTTLE}soft-temperature-limit",
)
_LATCHED_FROM_BIT = 16
_REMEDY = "this user must be in the group video"


def discover_pmic(root: Path) -> list[Sensor]:
    _require_tool(root)
    if "not registered" in tools.output(root, PMIC_QUERY):
        raise NotHereError("only a Raspberry Pi 5 has a PMIC that measures")
    rails = tools.Shared(partial(_rails, root), _PMIC_PERIOD_S)

    def watts(rail: str) -> float:
        if rail not in (found := rails()):
            raise SensorError(f"`{PMIC_QUERY}` no longer lists {rail}; try it in a shell")
        return plausible(found[rail], "W", rail)

    # Each call takes fresh samples, so only our own pace limits the refresh.
    channel = partial(Channel, unit="W", lag_s=0.0, averaging_s=0.0, refresh_s=_PMIC_PERIOD_S)
    return [
        Polled(channel(name=RAIL + rail), partial(watts, rail), TOOL_PERIOD_S) for rail in rails()
    ]


def discover_flags(root: Path) -> list[Sensor]:
    # The kernel's own alarm also catches the dips between two of our readings.
    alarms: list[Sensor] = [
        Polled(
            Channel(name=f"{UNDER_VOLTAGE}kernel", unit="state"),
            partial(read_number, chip / "in0_lcrit_alarm"),
        )
        for name, chip in hwmon.chips(root)
        if name == "rpi_volt"
    ]
    if alarms and not tools.is_installed(root, "vcgencmd"):
        return alarms
    _require_tool(root)
    bits = tools.Shared(partial(_bits, root), TOOL_PERIOD_S)
    return alarms + [
        Polled(Channel(name=name, unit="state"), _flag(bits, bit), TOOL_PERIOD_S)
        for bit, name in enumerate(_FLAGS)
    ]


def _require_tool(root: Path) -> None:
    if tools.is_installed(root, "vcgencmd"):
        return
    if "Raspberry Pi" in boards.model(root):
        raise SensorError("vcgencmd is missing; install raspi-utils or libraspberrypi-bin")
    raise NotHereError("not a Raspberry Pi")


def _rails(root: Path) -> dict[str, float]:
    text = tools.output(root, PMIC_QUERY)
    read = {(name, kind): float(value) for name, kind, value in _ADC_LINE.findall(text)}
    watts = {
        name: amps * read[name, "V"]
        for (name, kind), amps in read.items()
        if kind == "A" and (name, "V") in read
    }
    if not watts:
        raise tools.unexpected(PMIC_QUERY, text, _REMEDY)
    return watts


def _bits(root: Path) -> int:
    text = tools.output(root, FLAGS_QUERY)
    if not (match := re.search(r"throttled=0x([0-9a-fA-F]{1,8})\b", text)):
        raise tools.unexpected(FLAGS_QUERY, text, _REMEDY)
    return int(match[1], 16)


def _flag(bits: Callable[[], int], bit: int) -> Callable[[], float]:
    """Set now, or latched since the last reading. One latched earlier says nothing of this run."""
    was_latched = True

    def read() -> float:
        nonlocal was_latched
        now = bits()
        is_latched = bool(now >> (_LATCHED_FROM_BIT + bit) & 1)
        happened, was_latched = is_latched and not was_latched, is_latched
        return float(happened or now >> bit & 1)

    return read
