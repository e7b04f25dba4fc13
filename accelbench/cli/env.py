"""`bench env`."""

from __future__ import annotations

import platform

import click

from accelbench import __version__, backends, paths
from accelbench.cli import terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import SiteFlags
from accelbench.cli.terminal import number
from accelbench.errors import InputError
from accelbench.host import cpus, identity
from accelbench.report import Device, Record
from accelbench.report_file import to_json
from accelbench.sensors.survey import SensorState, survey

# Tested on replayed files and a stand-in library only; docs/power.md has the same list.
NOT_RUN_ON_HARDWARE = ["rapl", "nvml", "temperature", "clock", "power-command"]


class BackendState(Record, frozen=True, kw_only=True):
    name: str
    devices: tuple[str, ...]
    version: str | None = None
    reason: str | None = None  # Why it cannot be used.


class Environment(Record, frozen=True, kw_only=True):
    device: Device
    versions: dict[str, str]
    cache: str
    default_threads: int
    backends: list[BackendState]
    sensors: list[SensorState]
    scored_power: str | None
    not_run_on_real_hardware: list[str]


def env_command(flags: SiteFlags) -> int:
    site = flags.site(flags.load_config())
    sensors = survey(site.power)
    found = Environment(
        device=identity.describe_device(site.device_name),
        versions={"accelbench": __version__, "python": platform.python_version()},
        cache=str(paths.cache_dir()),
        default_threads=cpus.default_threads(cpus.allowed_cpus()),
        backends=[_backend_state(name) for name in backends.KINDS],
        sensors=sensors.sensors,
        scored_power=sensors.scored_power,
        not_run_on_real_hardware=NOT_RUN_ON_HARDWARE,
    )
    if flags.as_json:
        click.echo(to_json(found), nl=False)
    else:
        _print(found)
    return DONE


def _backend_state(name: str) -> BackendState:
    devices = backends.KINDS[name].devices
    try:
        return BackendState(
            name=name, devices=devices, version=backends.open_runtime(name).version()
        )
    except InputError as error:
        return BackendState(name=name, devices=devices, reason=str(error))


def _print(found: Environment) -> None:
    out, device = terminal.console(), found.device
    rows = [
        ("Device", device.name),
        ("CPU", f"{device.cpu}, {device.usable_cpus} of {device.logical_cpus} usable"),
        ("Threads", f"{found.default_threads} by default"),
        ("Memory", f"{number(device.memory_mb)} MB"),
        ("System", f"{device.system}, {device.architecture}"),
        *([("Governor", ", ".join(device.governors))] if device.governors else []),
        *([("Sysroot", device.sysroot)] if device.sysroot != "/" else []),
        ("Versions", ", ".join(f"{name} {version}" for name, version in found.versions.items())),
        ("Cache", found.cache),
    ]
    rows += [
        ("Backend", one.reason or f"{one.name} {one.version} on {', '.join(one.devices)}")
        for one in found.backends
    ]
    out.print(terminal.fields(*rows))
    out.print()
    table = terminal.table("sensor", "scope", "reading", left=3)
    for sensor in found.sensors:
        reading = f"none: {sensor.reason}" if sensor.reason else _reading(sensor)
        table.add_row(*map(terminal.text, (sensor.name, sensor.scope or "", reading)))
    out.print(table)
    out.print()
    if found.scored_power:
        out.print(f"A run on the CPU is scored with the power from {found.scored_power}.")
    else:
        out.print(
            "A run on the CPU is scored without power. "
            "To measure it, give --power-command a line that keeps printing watts."
        )
    untried = ", ".join(found.not_run_on_real_hardware)
    out.print(f"Tested with stand-ins, not yet on real hardware: {untried}.", style="dim")


def _reading(sensor: SensorState) -> str:
    if sensor.unit == "state":
        return f"state {sensor.value:.0f}"
    return f"{number(sensor.value)} {sensor.unit}"
