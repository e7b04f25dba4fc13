"""The share of the time in which some task waited for a CPU, for memory or for the disk."""

from __future__ import annotations

import re
import time
from pathlib import Path

from accelbench.host.files import read_optional
from accelbench.report import Channel
from accelbench.sensors.base import NotHereError, Polled, Sensor, SensorError, read_text

_WAITED_US = re.compile(r"^some .*total=(\d+)", re.MULTILINE)


def discover(root: Path) -> list[Sensor]:
    # The files also exist on a kernel that has this turned off, and then cannot be read.
    sensors: list[Sensor] = [
        Polled(Channel(name=f"pressure:{kind}", unit="%"), _Stalls(file).percent)
        for kind in ("cpu", "memory", "io")
        if read_optional(file := root / "proc/pressure" / kind)
    ]
    if not sensors:
        raise NotHereError("this kernel keeps no pressure figures; boot it with psi=1")
    return sensors


class _Stalls:
    def __init__(self, file: Path) -> None:
        self._file = str(file)
        self._last: tuple[int, float] | None = None

    def percent(self) -> float | None:
        if not (match := _WAITED_US.search(read_text(self._file))):
            raise SensorError(f"{self._file} has no total; see `dmesg`")
        before, self._last = self._last, (int(match[1]), time.monotonic())
        if before is None or self._last[0] < before[0]:
            return None
        # The two clocks are not read at quite the same moment.
        return min(100.0, (self._last[0] - before[0]) / 1e4 / (self._last[1] - before[1]))
