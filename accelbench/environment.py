"""What `bench env` shows: the device, its backends and its sensors."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from contextlib import closing

from msgspec import field
from msgspec.structs import replace

from accelbench import __version__, identity, paths
from accelbench.availability import BackendState, SensorState
from accelbench.backends import ort_builds, registry
from accelbench.backends.runner import COMMAND
from accelbench.config import Config
from accelbench.host import cpus
from accelbench.job import PowerSettings
from accelbench.report import Device, Record

# Tested on replayed files and stand-ins only; docs/hardware.md has the same list.
NOT_RUN_ON_HARDWARE = [
    *("power-command", "plug", "rapl", "hwmon", "jetson", "pi-pmic", "pi-flags", "battery", "nvml"),
    *(
        "amdgpu",
        "ascend",
        "sophgo",
        "temperature",
        "clock",
        "devfreq",
        "rdk",
        "rdk-ddr",
        "rockchip",
    ),
]


class Environment(Record, frozen=True, kw_only=True):
    device: Device
    versions: dict[str, str]
    cache: str
    default_threads: int
    backends: list[BackendState]
    sensors: list[SensorState]
    scored_power: str | None
    not_run_on_real_hardware: list[str]
    meters: list[str] = field(default_factory=list)  # The names that --meter takes.
    backends_not_run_on_real_hardware: list[str] = field(default_factory=list)
    clash: str | None = None  # Between builds of ONNX Runtime, with its remedy.
    note: str | None = None  # Why the backends and sensors are missing or not fresh.


def look(
    power: PowerSettings,
    device_name: str | None,
    interpreters: Mapping[str, str],
    runners: Mapping[str, dict[str, str]] | None = None,
) -> Environment:
    from accelbench.backends import survey as backends
    from accelbench.sensors.survey import Survey

    with closing(Survey(power)) as survey:
        survey.settle()
        sensors, scored = survey.states(), survey.scored()
    return replace(
        glance(device_name),
        backends=backends.states(interpreters, runners or {}, power.working_dir),
        backends_not_run_on_real_hardware=backends.not_run_on_hardware(),
        clash=ort_builds.clash(),
        sensors=sensors,
        scored_power=scored,
    )


def runners_in(config: Config) -> dict[str, dict[str, str]]:
    """The options with which a run would start each runner that the config names."""
    given = registry.as_text(config.defaults.options or {})
    others = {key: value for key, value in given.items() if key.lower() != COMMAND}
    commands = dict(config.runners)
    usual = next((value for key, value in given.items() if key not in others), None)
    if usual and usual not in commands and "runner" in (config.defaults.backend or "runner"):
        commands.setdefault("default", usual)  # Not named by its command, which may hold a secret.
    return {name: {COMMAND: command, **others} for name, command in commands.items()}


def glance(device_name: str | None) -> Environment:
    """Only what can be had without loading a runtime or touching a sensor."""
    return Environment(
        device=identity.describe_device(device_name),
        versions=versions(),
        cache=str(paths.cache_dir()),
        default_threads=cpus.default_threads(cpus.allowed_cpus()),
        backends=[],
        sensors=[],
        scored_power=None,
        not_run_on_real_hardware=NOT_RUN_ON_HARDWARE,
    )


def versions() -> dict[str, str]:
    return {"accelbench": __version__, "python": platform.python_version()}
