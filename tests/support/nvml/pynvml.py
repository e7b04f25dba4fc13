"""Stands in for NVIDIA's library.

FAKE_GPU lists the queries that its GPUs support, and FAKE_GPU_STATE may change their answers.
"""

import json
import os
import time
from types import SimpleNamespace

import psutil

VRAM_MB = 300
_USUAL = {"count": 1, "watts": 150, "counted_watts": 150, "reasons": 0x1}


class NVMLError(Exception):
    pass


def _state(key):
    return (_USUAL | json.loads(os.environ.get("FAKE_GPU_STATE", "{}")))[key]


def _supported(query, answer):
    def call(handle, *arguments):
        if query not in os.environ["FAKE_GPU"].split(","):
            raise NVMLError("Not Supported")
        return answer()

    return call


def _processes():
    """Every sibling of the monitor holds memory, and so does a stranger."""
    siblings = psutil.Process().parent().children()
    held = [SimpleNamespace(pid=one.pid, usedGpuMemory=VRAM_MB * 2**20) for one in siblings]
    return [*held, SimpleNamespace(pid=1, usedGpuMemory=9000 * 2**20)]


def _fields(handle, ids):
    """A field that is not supported is no error of the call's."""
    failed = ids != [186] or "instant" not in os.environ["FAKE_GPU"].split(",")
    value = SimpleNamespace(uiVal=12_345 if failed else round(_state("watts") * 1000) + 1)
    return [SimpleNamespace(nvmlReturn=3 * failed, valueType=1, value=value)]


globals().update(
    nvmlInit=lambda: None,
    nvmlDeviceGetCount=lambda: _state("count"),
    nvmlDeviceGetHandleByIndex=lambda index: index,
    nvmlDeviceGetPciInfo=lambda index: SimpleNamespace(busId=f"00000000:{index + 10:02X}:00.0"),
    nvmlDeviceGetTotalEnergyConsumption=_supported(
        "energy", lambda: int(time.monotonic() * _state("counted_watts") * 1000)
    ),
    nvmlDeviceGetPowerUsage=_supported("power", lambda: round(_state("watts") * 1000)),
    nvmlDeviceGetFieldValues=_fields,
    nvmlDeviceGetCurrentClocksThrottleReasons=_supported("reasons", lambda: _state("reasons")),
    nvmlDeviceGetTemperature=_supported("temperature", lambda: 61),
    nvmlDeviceGetMemoryInfo=_supported("memory", SimpleNamespace),
    nvmlDeviceGetComputeRunningProcesses=_supported("processes", _processes),
)
