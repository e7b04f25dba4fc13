"""The settings that decide how fast the device may go. They are read, and never changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from accelbench.errors import one_line
from accelbench.host.files import read_optional
from accelbench.report import Health
from accelbench.sensors import jetson, replay
from accelbench.sensors.deadline import read_all

_PATIENCE_S = 3.0  # Some of these files are calls into firmware, which can hang.


def read() -> Health:
    """As it stands before anything is measured."""
    root = replay.root()
    found = read_all({key: partial(one, root) for key, (one, _) in _SETTINGS.items()}, _PATIENCE_S)
    values: dict[str, Any] = {
        key: value or None for key, value in found.items() if not isinstance(value, Exception)
    }
    reasons = {
        key: absent if key in values else "reading it stalled; see `dmesg`"
        for key, (_, absent) in _SETTINGS.items()
        if values.get(key) is None
    }
    return Health(**values, null_reasons=reasons)


def _governors(root: Path) -> list[str]:
    policies = root.glob("sys/devices/system/cpu/cpufreq/policy*/scaling_governor")
    return sorted({one_line(read_optional(path)) for path in policies} - {""})


def _power_mode(root: Path) -> str:
    profile = root / "sys/firmware/acpi/platform_profile"
    return jetson.power_mode(root) or one_line(read_optional(profile))


_SETTINGS: dict[str, tuple[Callable[[Path], object], str]] = {
    "governors": (_governors, "this system shows no cpufreq governor"),
    "power_mode": (_power_mode, "this device has no nvpmodel or platform profile"),
}
