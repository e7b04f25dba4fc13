"""The load of Rockchip's NPU. Its devfreq `load` is not used: that reads 100% at idle."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path

from accelbench.host import files
from accelbench.report import Channel
from accelbench.sensors.base import NotHereError, Polled, Sensor, SensorError, plausible, read_text

LOAD_FILE = "sys/kernel/debug/rknpu/load"


def discover(root: Path) -> list[Sensor]:
    file = root / LOAD_FILE
    if not os.access(file, os.R_OK):
        if any(root.glob("sys/class/devfreq/*.npu")):
            raise SensorError(f"cannot read {file}; mount debugfs, and run as root")
        raise NotHereError("no Rockchip NPU")
    cores = len(_loads(files.read_optional(file))) or 1
    return [
        Polled(Channel(name=f"load:npu{core}", unit="%"), partial(_load, file, core))
        for core in range(cores)
    ]


def _loads(text: str) -> list[str]:
    return re.findall(r"(-?\d+)%", text)


def _load(file: Path, core: int) -> float:
    if core >= len(loads := _loads(read_text(file))):
        raise SensorError(f"{file} gives no load for core {core}; see `dmesg`")
    return plausible(float(loads[core]), "%", file)
