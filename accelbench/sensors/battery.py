"""What a machine draws from its batteries, which is all that it draws only while unplugged."""

from __future__ import annotations

from pathlib import Path

from accelbench.host.files import read_optional
from accelbench.report import Channel
from accelbench.sensors.base import (
    STATE_PERIOD_S,
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    plausible,
    powered,
    read_number,
)


def discover(root: Path) -> list[Sensor]:
    # A mouse's battery has the scope `Device`. A USB-C port's figures are a negotiated limit.
    supplies = [
        supply
        for supply in sorted(root.glob("sys/class/power_supply/*"))
        if read_optional(supply / "scope") != "Device"
    ]
    batteries = [one for one in supplies if read_optional(one / "type") == "Battery"]
    if not batteries:
        raise NotHereError("no battery")
    chargers = [one for one in supplies if one not in batteries]

    def watts() -> float:
        draining = [one for one in batteries if read_optional(one / "status") == "Discharging"]
        # A weak charger leaves the battery discharging, with only a part of the load.
        if not draining or any(read_optional(one / "online") in ("1", "2") for one in chargers):
            raise SensorError("it is plugged in; unplug it to measure the whole machine")
        return plausible(sum(map(_watts, draining)), "W", "the battery")

    watts()
    channel = Channel(name="battery", unit="W", scope="board")
    return [Polled(channel, powered(watts, "the battery"), STATE_PERIOD_S)]


def _watts(battery: Path) -> float:
    """Discharge is negative by the kernel's rule, but positive on ACPI."""
    if (battery / "power_now").exists():
        return abs(read_number(battery / "power_now")) / 1e6
    return abs(read_number(battery / "voltage_now") * read_number(battery / "current_now")) / 1e12
