"""D-Robotics RDK boards: the BPU's load, temperatures, and the traffic to memory.

Their clocks are devfreq devices. `hrut_somstatus` is not used: it reads these same files, and
prints the CPU's temperature as the BPU's when that fails.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from accelbench.report import Channel
from accelbench.sensors import hwmon, replay, thermal, tools
from accelbench.sensors.base import NotHereError, Polled, Sensor, scaled
from accelbench.sensors.command import CommandSensor, Quantity

RATIO_FILES = ("sys/devices/system/bpu/bpu*/ratio", "sys/devices/platform/soc/*.bpu/ratio")
_PVT_ORDER = ("ddr", "bpu", "cpu")  # The BPU's cannot be read while it is idle.


def discover(root: Path) -> list[Sensor]:
    sensors = [*_bpu_load(root), *_temperatures(root)]
    if not sensors:
        raise NotHereError("not an RDK board")
    return sensors


def discover_ddr(root: Path) -> list[Sensor]:
    tool = tools.find("hrut_ddr")
    if tool is None or replay.tool_outputs(root) is not None:
        raise NotHereError("no hrut_ddr")
    quantity = Quantity(
        "hrut_ddr", _Traffic().megabytes_per_s, lambda low, high: True, is_plain=False
    )
    line = shlex.join([tool, "-t", "all", "-p", "1000"])
    return [CommandSensor(Channel(name="bandwidth:ddr", unit="MB/s"), quantity, line, "/")]


class _Traffic:
    """Adds each block's rows of reads and of writes, whose last column is their sum."""

    def __init__(self) -> None:
        self._read: float | None = None

    def megabytes_per_s(self, line: str) -> float | None:
        row, _, numbers = line.partition(":")
        total = float(last) if (last := "".join(numbers.split()[-1:])).isdecimal() else None
        read, self._read = self._read, total if row.strip() == "Read" else None
        if row.strip() == "Write" and read is not None and total is not None:
            return read + total
        return None


def _bpu_load(root: Path) -> Iterator[Sensor]:
    # The second place repeats the first.
    ratios = next(filter(None, (sorted(root.glob(pattern)) for pattern in RATIO_FILES)), [])
    for core, file in enumerate(ratios):
        yield Polled(Channel(name=f"load:bpu{core}", unit="%"), scaled(file, 1, "%"))


def _temperatures(root: Path) -> Iterator[Sensor]:
    for name, chip in hwmon.chips(root):
        for number, part in enumerate(_PVT_ORDER if name == "pvt" else (), 1):
            if (file := chip / f"temp{number}_input").exists():
                yield thermal.thermometer(part, file)
