"""Jetson modules: JetPack 4's rails, the GPU's load, over-current alarms and the power mode.

From JetPack 5 on the rails are ordinary hwmon chips.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from accelbench.errors import one_line
from accelbench.host.files import read_optional
from accelbench.measure.channels import RAIL, THROTTLE, UNDER_VOLTAGE
from accelbench.report import Channel
from accelbench.sensors import boards, hwmon, tools
from accelbench.sensors.base import (
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    read_number,
    rises,
    scaled,
)

MODE_QUERY = "nvpmodel -q"
MODE_STATUS = "var/lib/nvpmodel/status"
_GPU_NODE = re.compile(r"(.*\.)?(gpu|ga10b|gv11b|gp10b)")


def discover(root: Path) -> list[Sensor]:
    sensors = [*_jetpack_4_rails(root), *_gpu_load(root), *_alarms(root)]
    if not sensors:
        raise NotHereError("not a Jetson")
    return sensors


def power_mode(root: Path) -> str | None:
    if tools.is_installed(root, "nvpmodel"):
        with suppress(SensorError):
            if named := re.search(r"NV Power Mode: *(\S.*)", tools.output(root, MODE_QUERY)):
                return one_line(named[1], 60)
    # Some releases answer only root. The file has the mode's number, but not its name.
    numbered = re.search(r"pmode:(\d{1,6})", read_optional(root / MODE_STATUS))
    return f"nvpmodel {int(numbered[1])}" if numbered else None


def _jetpack_4_rails(root: Path) -> Iterator[Sensor]:
    for chip in sorted(root.glob("sys/bus/i2c/drivers/ina3221x/*/iio:device*")):
        for file in sorted(chip.glob("in_power?_input")):
            name = chip / f"rail_name_{file.name[len('in_power')]}"
            if not (label := one_line(read_optional(name))):
                raise SensorError(
                    f"cannot read {name}; open the rails to this user until the next boot: "
                    f"sudo chmod a+r {chip.parent.parent}/*/iio:device*/*"
                )
            if label != "NC":
                yield Polled(Channel(name=RAIL + label, unit="W"), scaled(file, 1000, "W"))


def _gpu_load(root: Path) -> Iterator[Sensor]:
    for node in sorted(root.glob("sys/class/devfreq/*")):
        if _GPU_NODE.fullmatch(node.name) and (per_mille := node / "device/load").exists():
            yield Polled(Channel(name="load:gpu", unit="%"), scaled(per_mille, 10, "%"))


def _alarms(root: Path) -> Iterator[Sensor]:
    board = boards.by_name(root)
    for _, chip in hwmon.chips(root):
        for count in sorted(chip.glob("oc*_event_cnt")):
            alarm = count.name.removesuffix("_event_cnt")
            # Every alarm slows the clocks. Which of them watches the voltage depends on the module.
            is_voltage = board is not None and board.under_voltage_alarm == alarm
            for kind in (THROTTLE, *[UNDER_VOLTAGE] * is_voltage):
                channel = Channel(name=kind + alarm, unit="state")
                yield Polled(channel, rises(partial(read_number, count)))
