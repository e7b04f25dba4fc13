"""Power rails on the kernel's hwmon chips. What a rail feeds is unknown until a board names it."""

from __future__ import annotations

import re
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from pathlib import Path

from accelbench.errors import one_line
from accelbench.host import files
from accelbench.measure.channels import RAIL
from accelbench.report import Channel
from accelbench.sensors.base import (
    POWER_PERIOD_S,
    NotHereError,
    Polled,
    Sensor,
    plausible,
    read_number,
    scaled,
)
from accelbench.sensors.counter import Counter

_INA3221_FOLDERS = "sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*"
_INA3221_TAIL = 3  # Its average is recursive, so a step takes several intervals to show in full.
_UNCONNECTED = "NC"


def chips(root: Path) -> list[tuple[str, Path]]:
    """Each chip's name and folder."""
    found = [
        (one_line(files.read_optional(chip / "name")), chip)
        for chip in sorted(root.glob("sys/class/hwmon/hwmon*"), key=lambda p: (len(p.name), p.name))
    ]
    if all(name != "ina3221" for name, _ in found):
        found += [("ina3221", chip) for chip in sorted(root.glob(_INA3221_FOLDERS))]
    return found


def discover(root: Path) -> list[Sensor]:
    found = [(name, chip) for name, chip in chips(root) if _has_rails(name, chip)]
    namesakes = Tally(name for name, _ in found)
    sensors: list[Sensor] = []
    for name, chip in found:
        # By its bus address, since the hwmon numbers change from boot to boot.
        address = (chip / "device").resolve().name if (chip / "device").is_symlink() else chip.name
        label = one_line(files.read_optional(chip / "label"))
        label = label or (f"{name}@{address}" if namesakes[name] > 1 else name)
        sensors += (_ina3221 if name == "ina3221" else _meters)(label, chip)
    if not sensors:
        raise NotHereError(f"no power rails in {root / 'sys/class/hwmon'}")
    return sensors


def power_file(chip: Path, number: int) -> Path | None:
    """Which of the two exists depends on the card and the kernel."""
    choices = (chip / f"power{number}_{kind}" for kind in ("input", "average"))
    return next((file for file in choices if file.exists()), None)


def _has_rails(name: str, chip: Path) -> bool:
    """A supply's chip repeats a battery, or gives what a USB-C port negotiated."""
    return not (name == "amdgpu" or name.startswith("ucsi") or (chip / "device/online").exists())


def _ina3221(chip_label: str, chip: Path) -> Iterator[Sensor]:
    """Its higher-numbered files are shunt voltages and a sum."""
    for number in (1, 2, 3):
        label = one_line(files.read_optional(chip / f"in{number}_label"))
        volts, amps = (str(chip / f"{kind}{number}_input") for kind in ("in", "curr"))
        is_off = files.read_int(chip / f"in{number}_enable") == 0
        if label != _UNCONNECTED and Path(amps).exists() and not is_off:

            def watts(volts: str = volts, amps: str = amps) -> float:
                return plausible(read_number(volts) * read_number(amps) / 1e6, "W", amps)

            yield _rail(label or f"{chip_label}-{number}", chip, watts, _INA3221_TAIL)


def _meters(chip_label: str, chip: Path) -> Iterator[Sensor]:
    matches = (re.fullmatch(r"(power|energy)(\d+)_(input|average)", f.name) for f in chip.iterdir())
    present = sorted({(match[1], int(match[2])) for match in matches if match})
    for kind, number in present:
        label = one_line(files.read_optional(chip / f"{kind}{number}_label"))
        if not label:
            alone = sum(other == kind for other, _ in present) == 1
            label = chip_label if alone else f"{chip_label}-{number}"
        if kind == "energy":
            label += "-energy" * (("power", number) in present)
            channel = Channel(
                name=RAIL + label, unit="J", refresh_s=_interval_s(chip) or POWER_PERIOD_S
            )
            yield Polled(channel, Counter(chip / f"energy{number}_input", None).read)
        elif file := power_file(chip, number):
            yield _rail(label, chip, scaled(file, 1e6, "W"))


def _rail(label: str, chip: Path, read: Callable[[], float], tail: int = 1) -> Sensor:
    interval_s = _interval_s(chip)
    channel = Channel(
        name=RAIL + label,
        unit="W",
        lag_s=interval_s and 0.0,
        averaging_s=interval_s and tail * interval_s,
        refresh_s=interval_s,
    )
    return Polled(channel, read)


def _interval_s(chip: Path) -> float | None:
    milliseconds = files.read_int(chip / "update_interval")
    return milliseconds / 1000 if milliseconds and 0 < milliseconds <= 60_000 else None
