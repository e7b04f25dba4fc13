"""Stands in for NVIDIA's library. FAKE_GPU lists the queries that its one GPU supports."""

import os
import time
from types import SimpleNamespace

import psutil

WATTS = 150
VRAM_MB = 300


class NVMLError(Exception):
    pass


def _supported(query, answer):
    def call(handle):
        if query not in os.environ["FAKE_GPU"].split(","):
            raise NVMLError("Not Supported")
        return answer()

    return call


def _processes():
    """Every sibling of the monitor holds memory, and so does a stranger."""
    siblings = psutil.Process().parent().children()
    held = [SimpleNamespace(pid=one.pid, usedGpuMemory=VRAM_MB * 2**20) for one in siblings]
    return [*held, SimpleNamespace(pid=1, usedGpuMemory=9000 * 2**20)]


globals().update(
    nvmlInit=lambda: None,
    nvmlDeviceGetCount=lambda: 1,
    nvmlDeviceGetHandleByIndex=lambda index: index,
    nvmlDeviceGetTotalEnergyConsumption=_supported(
        "energy", lambda: int(time.monotonic() * WATTS * 1000)
    ),
    nvmlDeviceGetPowerUsage=_supported("power", lambda: WATTS * 1000),
    nvmlDeviceGetMemoryInfo=_supported("memory", SimpleNamespace),
    nvmlDeviceGetComputeRunningProcesses=_supported("processes", _processes),
)
