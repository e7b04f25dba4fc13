"""The clocks of GPUs, NPUs and memory."""

from __future__ import annotations

from pathlib import Path

from accelbench.errors import one_line
from accelbench.host import files
from accelbench.measure.channels import OTHER_CLOCK
from accelbench.report import Channel
from accelbench.sensors.base import NotHereError, Polled, Sensor, scaled


def discover(root: Path) -> list[Sensor]:
    sensors: list[Sensor] = []
    for clock in sorted(root.glob("sys/class/devfreq/*/cur_freq")):
        top_hz = files.read_int(clock.with_name("max_freq"))
        name = OTHER_CLOCK + one_line(clock.parent.name)
        channel = Channel(name=name, unit="MHz", limit=top_hz / 1e6 if top_hz else None)
        sensors.append(Polled(channel, scaled(clock, 1e6, "MHz")))
    if not sensors:
        raise NotHereError(f"no devfreq devices in {root / 'sys/class/devfreq'}")
    return sensors
