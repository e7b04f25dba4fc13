"""Temperatures, and the cooling devices that slow a processor down."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from accelbench.errors import one_line
from accelbench.host import files
from accelbench.measure.channels import COOLING
from accelbench.report import Channel
from accelbench.sensors import hwmon
from accelbench.sensors.base import NotHereError, Polled, Sensor, read_number, rises, scaled

_PLACEHOLDER_ZONES = {"PMIC-Die"}  # Always 100 C on a Jetson.
# Many PCs and Zynq boards have no thermal zone for the processor, only one of these drivers.
_CPU_DRIVERS = {"coretemp", "k10temp", "zenpower"}
_ZYNQ_DRIVER = "ams"
_SLOWS_A_PROCESSOR = re.compile(r"cpufreq|devfreq|processor|powerclamp|balanced", re.IGNORECASE)


def discover(root: Path) -> list[Sensor]:
    sensors = [*_zones(root), *_drivers(root), *_cooling(root), *_intel_throttling(root)]
    if not sensors:
        raise NotHereError(f"no thermal zones in {root / 'sys/class/thermal'}")
    return sensors


def thermometer(name: str, file: Path, limit: float | None = None) -> Polled:
    channel = Channel(name=f"temperature:{name}", unit="C", limit=limit)
    return Polled(channel, scaled(file, 1000, "C"))


def _zones(root: Path) -> Iterator[Sensor]:
    for zone in sorted(root.glob("sys/class/thermal/thermal_zone*")):
        kind = one_line(files.read_optional(zone / "type")) or zone.name
        if kind not in _PLACEHOLDER_ZONES:
            yield thermometer(kind, zone / "temp", _throttling_point(zone))


def _drivers(root: Path) -> Iterator[Sensor]:
    for name, chip in hwmon.chips(root):
        if name in _CPU_DRIVERS:
            limit = files.read_int(chip / "temp1_crit")
            yield thermometer(name, chip / "temp1_input", limit / 1000 if limit else None)
        elif name == _ZYNQ_DRIVER:
            for file in sorted(chip.glob("temp*_input")):
                yield thermometer(f"{name}-{file.name.removesuffix('_input')}", file)


def _cooling(root: Path) -> Iterator[Sensor]:
    states: dict[str, list[Path]] = defaultdict(list)
    for device in sorted(root.glob("sys/class/thermal/cooling_device*")):
        kind = one_line(files.read_optional(device / "type"))
        if _SLOWS_A_PROCESSOR.search(kind):
            states[kind].append(device / "cur_state")
    for kind, paths in states.items():
        channel = Channel(name=f"{COOLING}:{kind}", unit="state")
        yield Polled(channel, partial(_highest_state, paths))


def _highest_state(paths: list[Path]) -> float:
    return float(max(0, *map(read_number, paths)))


def _intel_throttling(root: Path) -> Iterator[Sensor]:
    """These processors slow themselves, and no cooling device shows it."""
    count = root / "sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"
    if count.exists():
        channel = Channel(name="throttle:cpu-heat", unit="state")
        yield Polled(channel, rises(partial(read_number, count)))


def _throttling_point(zone: Path) -> float | None:
    """The lowest passive trip point. Active ones only start a fan."""
    for wanted in ("passive", "hot", "critical"):
        points = [
            files.read_int(kind.with_name(kind.name.replace("_type", "_temp"))) or 0
            for kind in zone.glob("trip_point_*_type")
            if files.read_optional(kind) == wanted
        ]
        if set_points := [point / 1000 for point in points if point > 0]:
            return min(set_points)
    return None
