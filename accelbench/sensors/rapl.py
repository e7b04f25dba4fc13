"""Intel's and AMD's energy counters, from the powercap tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from accelbench.errors import one_line
from accelbench.host import files
from accelbench.report import Channel, Scope
from accelbench.sensors.base import (
    POWER_PERIOD_S,
    STATE_PERIOD_S,
    NotHereError,
    Polled,
    Sensor,
    SensorError,
    read_number,
)
from accelbench.sensors.counter import Counter

_MIRRORED_WITHIN_UJ = 2_000_000
_REFRESH_S = 0.002


def discover(root: Path) -> list[Sensor]:
    """Zones of one kind add up over the sockets. Kinds overlap, and so does the MMIO copy."""
    folder = root / "sys/class/powercap"
    names = {
        zone: files.read_optional(zone / "name") for zone in sorted(folder.glob("intel-rapl:*"))
    }
    kinds: dict[str, list[Path]] = defaultdict(list)
    for zone, name in names.items():
        kinds[one_line(name.partition("-")[0])].append(zone)
    packages, platform = kinds.pop("package", []), kinds.pop("psys", [])
    if not packages and not platform:
        raise NotHereError(f"no RAPL zones in {folder}")
    for zone in (*packages, *platform):
        _require_readable(zone / "energy_uj")
    distinct = _without_mirrors(packages, names)
    mirrors = tuple(f"{zone.name}:" for zone in packages if zone not in distinct)
    whole = "rapl:psys" if platform else None
    groups: list[tuple[str, Scope | None, str | None, list[Path]]] = [
        ("package", "cpu", whole, distinct),
        ("psys", "soc", None, platform[:1]),
    ]
    for kind, zones in kinds.items():
        own = [zone for zone in zones if kind and not zone.name.startswith(mirrors)]
        # The memory's zone is filed under the package, but is not a part of it.
        groups.append((kind, None, whole if kind == "dram" else "rapl:package", own))
    return [_summed(*group) for group in groups if group[-1]]


def _summed(kind: str, scope: Scope | None, parent: str | None, zones: Sequence[Path]) -> Sensor:
    counters = [
        Counter(zone / "energy_uj", files.read_int(zone / "max_energy_range_uj")) for zone in zones
    ]
    channel = Channel(
        name=f"rapl:{kind}",
        unit="J",
        scope=scope,
        parent=parent,
        lag_s=0.0,
        averaging_s=0.0,
        refresh_s=_REFRESH_S,
    )
    period_s = POWER_PERIOD_S if scope else STATE_PERIOD_S
    return Polled(channel, lambda: sum(counter.read() for counter in counters), period_s)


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
        raise SensorError(
            f"cannot read {counter}: {error.strerror}; a container needs the host's "
            "/sys/class/powercap and /sys/devices/virtual/powercap mounted"
        ) from None
