"""What a report says about the machine and the moment."""

from __future__ import annotations

import platform
import re
import time
from datetime import datetime, timezone

import psutil

from accelbench import paths
from accelbench.errors import one_line
from accelbench.host import cpus
from accelbench.host.files import read_optional
from accelbench.host.headroom import MB, Headroom
from accelbench.report import Clock, Device
from accelbench.sensors import boards, replay, tuning


def device_name(given: str | None) -> str:
    return given or boards.model(replay.root()) or _cpu()


def describe_device(name: str | None) -> Device:
    """It may ask a vendor's command, which can take seconds."""
    tuned = tuning.read()
    return Device(
        name=device_name(name),
        cpu=_cpu(),
        architecture=platform.machine(),
        system=f"{platform.system()} {platform.release()}",
        logical_cpus=psutil.cpu_count() or 1,
        usable_cpus=len(cpus.allowed_cpus()),
        memory_mb=Headroom().total / MB,
        governors=tuned.governors or [],
        power_mode=tuned.power_mode,
        sysroot=str(paths.sysroot()),
    )


def _cpu() -> str:
    model = re.search(r"^model name\s*:\s*(.+)$", read_optional("/proc/cpuinfo"), re.MULTILINE)
    return one_line(model[1]) if model else platform.machine()


def read_clock() -> Clock:
    return Clock(
        boot_id=read_optional("/proc/sys/kernel/random/boot_id"),
        monotonic_ns=time.monotonic_ns(),
        wall_time=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
    )
