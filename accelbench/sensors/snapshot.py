"""Copy a board's sensor files. Only the names listed here are read, so nothing identifies it."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from accelbench.host import files
from accelbench.sensors import ascend, boards, jetson, raspberry_pi, rdk, rockchip, sophgo, tools
from accelbench.sensors.base import SensorError
from accelbench.sensors.deadline import read_all
from accelbench.sensors.replay import FORMAT, MOST_FILES, Snapshot

_HWMON = (
    r"name|label|update_interval|samples|shunt\d*_resistor|oc\d+_event_cnt"
    r"|(power|energy|in|curr|temp|freq|fan)\d+_(input|average|label|enable|crit|max|lcrit_alarm)"
)
_IIO = r"name|rail_name_\d+|in_(power|current|voltage|temp)\d*_(input|raw|scale|label)"
_SUPPLY = r"type|scope|status|online|(voltage|current|power|energy)_now"
_POLICY = r"related_cpus|scaling_(governor|driver|(cur|max)_freq)|cpuinfo_max_freq"
# Each folder, and the names of its files that are taken. Classes are taken whole, since the point
# is to learn of sensors that no source reads yet.
_TAKEN = {
    boards.DEVICE_TREE: "model|compatible",
    "sys/class/hwmon/hwmon*": _HWMON,
    "sys/class/hwmon/hwmon*/device": "gpu_busy_percent|online",
    "sys/class/hwmon/hwmon*/device/power": "runtime_status",
    "sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*": _HWMON,
    "sys/bus/i2c/drivers/ina3221x/*/iio:device*": _IIO,
    "sys/bus/iio/devices/iio:device*": _IIO,
    "sys/class/powercap/*": "name|energy_uj|max_energy_range_uj",
    "sys/class/power_supply/*": _SUPPLY,
    "sys/class/thermal/thermal_zone*": r"type|temp|trip_point_\d+_(temp|type)",
    "sys/class/thermal/cooling_device*": "type|cur_state|max_state",
    "sys/devices/system/cpu/cpufreq/policy*": _POLICY,
    "sys/devices/system/cpu/cpu0/thermal_throttle": "package_throttle_count",
    "sys/class/devfreq/*": "cur_freq|max_freq|governor|load",
    "sys/class/devfreq/*/device": "load",
    "sys/firmware/acpi": "platform_profile",
    "proc/pressure": "cpu|memory|io",
    "proc/bmsophon/card*": "board_power",
    "proc/bmsophon/card*/bmsophon*": "board_power|chip_temp",
}
_SINGLE_FILES = (*rdk.RATIO_FILES, *sophgo.USAGE_FILES, rockchip.LOAD_FILE, jetson.MODE_STATUS)
_TOOLS = (raspberry_pi.PMIC_QUERY, raspberry_pi.FLAGS_QUERY, jetson.MODE_QUERY, ascend.LIST_QUERY)
# Drivers put a peripheral's MAC address, or an id, in the names that they make up.
_IDENTIFIER = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{2}[:_-]){5}[0-9a-f]{2}(?![0-9a-f])"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    re.IGNORECASE,
)
_IDENTIFYING_LINE = re.compile(r"^.*(serial|uuid|\bmac\b|\bsn\b|die id).*\n?", re.I | re.M)
_PATIENCE_S = 7.0


def take(root: Path) -> Snapshot:
    found = sorted(set(_paths(root)))[:MOST_FILES]
    readers = {str(path.relative_to(root)): partial(files.read, path) for path in found}
    texts = read_all(readers, _PATIENCE_S)
    lines = [line for line in _TOOLS if tools.is_installed(root, line.split()[0])]
    if ascend.LIST_QUERY in lines:
        with suppress(SensorError):
            lines += map(ascend.card_query, ascend.card_ids(root))
    said = read_all({line: partial(tools.output, root, line) for line in lines}, _PATIENCE_S)
    return Snapshot(
        format=FORMAT,
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        files={_hidden(k): _hidden(text) for k, text in texts.items() if isinstance(text, str)},
        links={
            str(link.relative_to(root)): _hidden(link.resolve().name)
            for link in sorted(root.glob("sys/class/hwmon/hwmon*/device"))
            if link.is_symlink() and not _is_peripheral(link)
        },
        tools={
            line: _hidden(_IDENTIFYING_LINE.sub("", text))
            for line, text in said.items()
            if isinstance(text, str)
        },
        unreadable={
            _hidden(name): _hidden(getattr(error, "strerror", None) or str(error))
            for name, error in (texts | said).items()
            if not isinstance(error, str)
        },
    )


def _paths(root: Path) -> Iterator[Path]:
    for pattern in _SINGLE_FILES:
        with suppress(OSError):  # debugfs is closed to all but root.
            yield from root.glob(pattern)
    for pattern, names in _TAKEN.items():
        for folder in root.glob(pattern):
            if not _is_peripheral(folder) and not _is_peripheral(folder / "device"):
                with suppress(OSError):
                    yield from (file for file in folder.iterdir() if re.fullmatch(names, file.name))


def _is_peripheral(supply: Path) -> bool:
    """The battery of a mouse or a phone, which is often named by its serial number."""
    return os.path.isfile(supply / "scope") and files.read_optional(supply / "scope") == "Device"  # noqa: PTH113


def _hidden(text: str) -> str:
    return _IDENTIFIER.sub("hidden", text)
