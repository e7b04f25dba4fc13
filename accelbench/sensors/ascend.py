"""Huawei Ascend cards and modules, through `npu-smi`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from accelbench.report import Channel, Unit
from accelbench.sensors import tools
from accelbench.sensors.base import (
    TOOL_PERIOD_S,
    UNTOLD_REFRESH_S,
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    plausible,
    powered,
)

LIST_QUERY = "npu-smi info -l"
_FIELD = re.compile(r"^\s*([A-Za-z][^:\n]*?)\s*: *(\S*)\s*$", re.MULTILINE)
_QUANTITIES: dict[str, tuple[str, Unit]] = {
    "NPU Real-time Power(W)": ("power", "W"),
    "Power Dissipation(W)": ("power", "W"),
    "Aicore Usage Rate(%)": ("load", "%"),
    "Aicore curFreq(MHZ)": ("frequency", "MHz"),
    "Temperature(C)": ("temperature", "C"),
}
_REMEDY = "this user must be in the group HwHiAiUser"

_Readings = dict[tuple[str, Unit], str]


def discover(root: Path) -> list[Sensor]:
    if not tools.is_installed(root, "npu-smi"):
        raise NotHereError("no npu-smi")
    return [sensor for card in card_ids(root) for sensor in _card(root, card)]


def card_ids(root: Path) -> list[str]:
    return re.findall(r"NPU ID\s*: *(\d+)", tools.output(root, LIST_QUERY)) or ["0"]


def card_query(card: str) -> str:
    return f"npu-smi info -t common -i {card}"


def _card(root: Path, card: str) -> Iterator[Sensor]:
    readings = tools.Shared(partial(_readings, root, card), TOOL_PERIOD_S)

    def read(name: str, unit: Unit) -> float:
        try:
            return plausible(float(text := readings().get((name, unit), "nothing")), unit, name)
        except ValueError:
            raise SensorError(f"npu-smi gives {text} for {name}; try it in a shell") from None

    for name, unit in readings():
        channel = partial(Channel, name=name, unit=unit, device=f"ascend{card}")
        if unit == "W":  # Many 310B4 boards print a false 0.0.
            watts = powered(partial(read, name, unit), "npu-smi")
            yield Polled(
                channel(scope="accelerator", refresh_s=UNTOLD_REFRESH_S), watts, TOOL_PERIOD_S
            )
        else:
            yield Polled(channel(), partial(read, name, unit), TOOL_PERIOD_S)


def _readings(root: Path, card: str) -> _Readings:
    text = tools.output(root, card_query(card))
    found: _Readings = {}
    part = whole = f"ascend{card}"
    for key, value in _FIELD.findall(text):
        if key == "Chip ID":
            part = f"{whole}-chip{value}"
        elif key == "Chip Name" and value == "mcu":  # It reports for the whole card.
            part = whole
        elif key in _QUANTITIES and value != "NA":
            kind, unit = _QUANTITIES[key]
            found[f"{kind}:{part}", unit] = value
    if (f"power:{whole}", "W") in found:
        found = {key: v for key, v in found.items() if key[1] != "W" or key[0] == f"power:{whole}"}
    if not found:
        raise tools.unexpected(card_query(card), text, _REMEDY)
    return found
