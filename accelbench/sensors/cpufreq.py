"""CPU clocks: one channel for each kind of core that this process may run on."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

from accelbench.host import cpus, files
from accelbench.report import Channel
from accelbench.sensors.base import NotHereError, Polled, Sensor, plausible, read_number

_MOST_PER_KIND = 16  # A server has a policy for each of hundreds of cores.


def discover(root: Path) -> list[Sensor]:
    folder = root / "sys/devices/system/cpu/cpufreq"
    allowed = {str(cpu) for cpu in cpus.allowed_cpus()}
    by_top_khz: dict[int | None, list[Path]] = defaultdict(list)
    for policy in sorted(folder.glob("policy*"), key=lambda path: (len(path.name), path.name)):
        members = files.read_optional(policy / "related_cpus").split()
        if not members or allowed.intersection(members):
            by_top_khz[files.read_int(policy / "cpuinfo_max_freq")].append(policy)
    if not by_top_khz:
        raise NotHereError(f"no cpufreq policies in {folder}")
    return [
        Polled(
            Channel(name=f"clock:{policies[0].name}", unit="MHz", limit=top and top / 1000),
            partial(
                _fastest_mhz, [str(one / "scaling_cur_freq") for one in policies[:_MOST_PER_KIND]]
            ),
        )
        for top, policies in by_top_khz.items()
    ]


def _fastest_mhz(clocks: list[str]) -> float:
    """The fastest, because idle cores clock down and say nothing about the load."""
    return plausible(max(map(read_number, clocks)) / 1000, "MHz", clocks[0])
