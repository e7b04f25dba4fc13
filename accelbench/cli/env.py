"""`bench env`."""

from __future__ import annotations

import itertools

import click
import msgspec
from msgspec.structs import replace

from accelbench import environment, resolve
from accelbench.availability import BackendState
from accelbench.cli import env_sensors, terminal
from accelbench.cli.flags import SiteFlags, user_path
from accelbench.cli.terminal import number
from accelbench.environment import Environment
from accelbench.errors import InputError
from accelbench.exit_codes import DONE
from accelbench.report_file import to_json


def env_command(flags: SiteFlags, check_power: bool, watch: bool, snapshot: str | None) -> int:
    user = flags.load_config()
    modes = {"--check-power": check_power, "--watch": watch, "--snapshot": snapshot is not None}
    if given := [flag for flag, is_given in modes.items() if is_given]:
        if clash := given[1:] + ["--no-power"] * (check_power and flags.no_power):
            raise InputError(f"{given[0]} and {clash[0]} do not go together. Drop one.")
        if flags.remote is not None:
            raise InputError(f"{given[0]} does not work through a daemon. Run it on the board.")
        power = resolve.power_for(flags.site(user), flags.meter)
        if snapshot is not None:
            return env_sensors.save_snapshot(user_path(snapshot), flags.as_json)
        return (env_sensors.watch if watch else env_sensors.check_power)(power, flags.as_json)
    if flags.remote is None:
        site = flags.site(user)
        found = environment.look(
            resolve.power_for(site, flags.meter),
            site.device_name,
            site.interpreters,
            environment.runners_in(user),
        )
        found = replace(found, meters=list(site.meters))
    else:
        flags.refuse_commands(user)
        found = _ask_daemon(flags)
        found = replace(
            found, device=replace(found.device, name=flags.name(user) or found.device.name)
        )
    if flags.as_json:
        click.echo(to_json(found), nl=False)
    else:
        _print(found)
    return DONE


def _ask_daemon(flags: SiteFlags) -> Environment:
    from accelbench.cli import attend
    from accelbench.client import address
    from accelbench.protocol import AskEnv, Env

    if flags.no_power:
        raise InputError("A daemon shows its sensors as its own config sets them. Drop --no-power.")
    request = AskEnv(meter=flags.meter)
    reply = attend.ask(address.find(flags.remote), lambda session: session.call(request, Env))
    return msgspec.json.decode(reply.json, type=Environment)


def _described(backend: BackendState) -> str:
    if backend.runner is not None:
        return f"runner {backend.runner}: {backend.reason or backend.version}"
    where = f", in {backend.python}" if backend.python else ""
    usable = f"{backend.name} {backend.version} on {', '.join(backend.devices)}{where}"
    return backend.reason or usable


def _grouped(labels: list[str]) -> str:
    pairs = itertools.groupby((label.partition(":") for label in labels), key=lambda one: one[0])
    return "; ".join(f"{name} on {', '.join(one[2] for one in group)}" for name, group in pairs)


def _print(found: Environment) -> None:
    out, device = terminal.console(), found.device
    rows = [
        ("Device", device.name),
        ("CPU", f"{device.cpu}, {device.usable_cpus} of {device.logical_cpus} usable"),
        ("Threads", f"{found.default_threads} by default"),
        ("Memory", f"{number(device.memory_mb)} MB"),
        ("System", f"{device.system}, {device.architecture}"),
        *([("Governor", ", ".join(device.governors))] if device.governors else []),
        *([("Power mode", device.power_mode)] if device.power_mode else []),
        *([("Sysroot", device.sysroot)] if device.sysroot != "/" else []),
        ("Versions", ", ".join(f"{name} {version}" for name, version in found.versions.items())),
        ("Cache", found.cache),
    ]
    rows += [("Backend", _described(one)) for one in found.backends]
    if untried := found.backends_not_run_on_real_hardware:
        rows.append(("", f"Not yet run on real hardware: {_grouped(untried)}."))
    if found.clash:
        rows.append(("Warning", found.clash))
    if found.meters:
        rows.append(("Meters", ", ".join(found.meters)))
    out.print(terminal.fields(*rows))
    out.print()
    if found.note:
        out.print(terminal.text(found.note))
    if not found.sensors:
        return
    out.print(env_sensors.sensor_table(found.sensors))
    out.print()
    lacking = [sensor.name for sensor in found.sensors if not sensor.has_hardware]
    if lacking:
        out.print(terminal.text(f"Not on this machine: {', '.join(lacking)}.", "dim"))
    if found.scored_power:
        out.print(f"A run on the CPU is scored with the power from {found.scored_power}.")
    else:
        out.print(
            "A run on the CPU is scored without power. "
            "To measure it, give --power-command, or a meter or a smart plug in the config."
        )
    out.print(
        "NVIDIA's sensors have been read on a real GPU. Every other power, heat and clock source "
        "is tested with stand-ins, not yet on real hardware.",
        style="dim",
    )
