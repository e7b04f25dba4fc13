"""NVIDIA GPUs: energy or power, and the memory that the inference process holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from accelbench.report import Channel
from accelbench.sensors.base import (
    POWER_PERIOD_S,
    STATE_PERIOD_S,
    Polled,
    Sensor,
    SensorError,
    Watched,
)

_UPDATE_STEP_S = 0.1
_POWER_AVERAGING_S = 1.0  # From Ampere on; older cards are quicker.


def discover(watched: Watched) -> list[Sensor]:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(count)]
    except pynvml.NVMLError as error:
        raise SensorError(f"no NVIDIA driver answers ({error})") from None
    sensors = [
        sensor
        for index, handle in enumerate(handles)
        for sensor in _sensors(f"gpu{index}", handle, watched)
    ]
    if not sensors:
        raise SensorError("the NVIDIA driver loads, but has no GPU that gives readings")
    return sensors


def _sensors(gpu: str, handle: Any, watched: Watched) -> Iterator[Sensor]:
    """Support is per call: an Orin initialises and then refuses everything."""

    def joules() -> float:
        return _positive(_ask(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle)) / 1000

    def watts() -> float:
        return _positive(_ask(pynvml.nvmlDeviceGetPowerUsage, handle)) / 1000

    def vram_mb() -> float | None:
        held = [
            process.usedGpuMemory
            for process in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
            if process.pid == watched.pid and process.usedGpuMemory is not None
        ]
        return max(held) / 2**20 if held else None

    has_counter = _works(joules)
    if has_counter or _works(watts):
        channel = Channel(
            name=f"nvml:{gpu}",
            unit="J" if has_counter else "W",
            scope="accelerator",
            device=gpu,
            lag_s=_UPDATE_STEP_S,
            averaging_s=0.0 if has_counter else _POWER_AVERAGING_S,
        )
        yield Polled(channel, joules if has_counter else watts, POWER_PERIOD_S)
    # A GPU with no memory of its own uses the system's, which RSS has counted already.
    if _works(lambda: _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)) and _works(vram_mb):
        yield Polled(Channel(name=f"vram:{gpu}", unit="MB", device=gpu), vram_mb, STATE_PERIOD_S)


def _ask(query: Callable[[Any], Any], handle: Any) -> Any:
    try:
        return query(handle)
    except pynvml.NVMLError as error:
        raise SensorError(f"NVML answers: {error}") from None


def _positive(value: int) -> int:
    if value <= 0:
        raise SensorError("NVML reads zero")
    return value


def _works(read: Callable[[], object]) -> bool:
    try:
        read()
    except SensorError:
        return False
    return True
