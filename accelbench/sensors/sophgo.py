"""Sophgo TPUs, from the driver's files. Only a PCIe card has power and temperature there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from accelbench.report import Channel, Unit
from accelbench.sensors.base import (
    STATE_PERIOD_S,
    UNTOLD_REFRESH_S,
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    plausible,
    powered,
    read_text,
)

USAGE_FILES = (
    "sys/class/bm-tpu/bm-tpu*/device/npu_usage",
    "sys/class/bm-sophon/bm-sophon*/device/npu_usage",
)


def discover(root: Path) -> list[Sensor]:
    usage = [file for pattern in USAGE_FILES for file in sorted(root.glob(pattern))]
    sensors: list[Sensor] = [
        Polled(Channel(name=f"load:tpu{index}", unit="%"), partial(_usage, file))
        for index, file in enumerate(usage)
    ]
    for card in sorted(root.glob("proc/bmsophon/card*")):
        sensors += _card(f"sophgo{card.name.removeprefix('card')}", card)
    if not sensors:
        raise NotHereError("no Sophgo TPU")
    return sensors


def _card(device: str, card: Path) -> Iterator[Sensor]:
    # Older drivers repeat the card's power under each chip.
    for file in [*card.glob("board_power"), *sorted(card.glob("bmsophon*/board_power"))][:1]:
        channel = Channel(
            name=f"power:{device}",
            unit="W",
            scope="accelerator",
            device=device,
            refresh_s=UNTOLD_REFRESH_S,
        )
        yield Polled(channel, powered(partial(_quantity, file, "W"), file), STATE_PERIOD_S)
    for file in sorted(card.glob("bmsophon*/chip_temp")):
        channel = Channel(name=f"temperature:{file.parent.name}", unit="C", device=device)
        yield Polled(channel, partial(_quantity, file, "C"))


def _quantity(file: Path, unit: Unit) -> float:
    if not (match := re.fullmatch(rf"(-?\d+\.?\d*) ?{unit}", read_text(file))):
        raise SensorError(f"{file} has no reading on this card; see `bm-smi`")
    return plausible(float(match[1]), unit, file)


def _usage(file: Path) -> float:
    """The mean over its cores."""
    if not (cores := re.findall(r"\busage: ?(-?\d+)", read_text(file))):
        raise SensorError(f"the driver is not counting; as root: echo 1 > {file}_enable")
    return sum(plausible(float(core), "%", file) for core in cores) / len(cores)
