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


def describe_device(name: str | None) -> Device:
    root = paths.sysroot()
    model = re.search(r"^model name\s*:\s*(.+)$", read_optional("/proc/cpuinfo"), re.MULTILINE)
    cpu = one_line(model[1]) if model else platform.machine()
    board = one_line(read_optional(root / "sys/firmware/devicetree/base/model"))
    governors = root.glob("sys/devices/system/cpu/cpufreq/policy*/scaling_governor")
    return Device(
        name=name or board or cpu,
        cpu=cpu,
        architecture=platform.machine(),
        system=f"{platform.system()} {platform.release()}",
        logical_cpus=psutil.cpu_count() or 1,
        usable_cpus=len(cpus.allowed_cpus()),
        memory_mb=Headroom().total / MB,
        governors=sorted({read_optional(path) for path in governors} - {""}),
        sysroot=str(root),
    )


def read_clock() -> Clock:
    return Clock(
        boot_id=read_optional("/proc/sys/kernel/random/boot_id"),
        monotonic_ns=time.monotonic_ns(),
        wall_time=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
    )
