"""Intel's and AMD's energy counters, from the powercap tree."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from pathlib import Path

from accelbench.host import files
from accelbench.report import Channel, Scope
from accelbench.sensors.base import POWER_PERIOD_S, Polled, Sensor, SensorError, read_number

# A reset looks like a wrap, and differs only in the absurd power that it implies.
_MOST_WATTS = 5000
_MIRRORED_WITHIN_UJ = 2_000_000


class Counter:
    """One zone's joules since its first reading, across wraps."""

    def __init__(self, zone: Path) -> None:
        self._file = zone / "energy_uj"
        self._range_uj = files.read_int(zone / "max_energy_range_uj")
        self._last: tuple[int, int] | None = None
        self._total_uj = 0

    def read(self) -> float:
        now_uj, now_ns = read_number(self._file), time.monotonic_ns()
        last_uj, last_ns = self._last or (now_uj, now_ns)
        self._last = now_uj, now_ns
        gained_uj = now_uj - last_uj
        if gained_uj < 0:
            if not self._range_uj:
                raise SensorError(f"{self._file} wrapped, and its range cannot be read")
            gained_uj += self._range_uj
        if not 0 <= gained_uj / 1e6 <= _MOST_WATTS * max((now_ns - last_ns) / 1e9, POWER_PERIOD_S):
            raise SensorError(f"{self._file} was reset")
        self._total_uj += gained_uj
        return self._total_uj / 1e6


def discover(root: Path) -> list[Sensor]:
    """The packages together, and the platform. Inner zones and the MMIO copy overlap these."""
    folder = root / "sys/class/powercap"
    names = {
        zone: files.read_optional(zone / "name")
        for zone in sorted(folder.glob("intel-rapl:*"))
        if re.fullmatch(r"intel-rapl:\d+", zone.name)
    }
    packages = [zone for zone, name in names.items() if name.startswith("package")]
    platform = [zone for zone, name in names.items() if name == "psys"]
    if not packages and not platform:
        raise SensorError(f"no RAPL zones in {folder}")
    for zone in (*packages, *platform):
        _require_readable(zone / "energy_uj")
    groups: tuple[tuple[str, Scope, list[Path]], ...] = (
        ("rapl:package", "cpu", _without_mirrors(packages, names)),
        ("rapl:psys", "soc", platform[:1]),
    )
    return [_summed(name, scope, zones) for name, scope, zones in groups if zones]


def _summed(name: str, scope: Scope, zones: Sequence[Path]) -> Sensor:
    counters = [Counter(zone) for zone in zones]
    return Polled(
        Channel(name=name, unit="J", scope=scope, lag_s=0.0, averaging_s=0.0),
        lambda: sum(counter.read() for counter in counters),
        POWER_PERIOD_S,
    )


def _without_mirrors(zones: Sequence[Path], names: dict[Path, str]) -> list[Path]:
    """Some AMD parts show one socket's counter once for each die."""
    kept: list[Path] = []
    for zone in zones:
        socket = names[zone].partition("-die-")[0]
        siblings = (other for other in kept if names[other].partition("-die-")[0] == socket)
        if not any(_same_counter(zone, other) for other in siblings):
            kept.append(zone)
    return kept


def _same_counter(first: Path, second: Path) -> bool:
    one, other = read_number(first / "energy_uj"), read_number(second / "energy_uj")
    return one > 0 and abs(one - other) <= min(_MIRRORED_WITHIN_UJ, one // 1000)


def _require_readable(counter: Path) -> None:
    try:
        files.read(counter)
    except PermissionError:
        raise SensorError(
            "this user may not read the counters; `sudo bench service install` opens them to the "
            "group accelbench, and this to everyone until the next boot: "
            f"sudo chmod a+r {counter.parent.parent}/intel-rapl:*/energy_uj"
        ) from None
    except OSError as error:
        raise SensorError(f"cannot read {counter}: {error.strerror}") from None
