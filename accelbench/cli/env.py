"""`bench env`."""

from __future__ import annotations

import click
import msgspec
from msgspec.structs import replace

from accelbench import environment, resolve
from accelbench.cli import terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import SiteFlags
from accelbench.cli.terminal import number
from accelbench.environment import Environment, SensorState
from accelbench.errors import InputError
from accelbench.report_file import to_json


def env_command(flags: SiteFlags) -> int:
    user = flags.load_config()
    if flags.remote is None:
        site = flags.site(user)
        found = environment.look(resolve.power_for(site, flags.meter), site.device_name)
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
    if found.meters:
        rows.append(("Meters", ", ".join(found.meters)))
    out.print(terminal.fields(*rows))
    out.print()
    if found.note:
        out.print(terminal.text(found.note))
    if not found.sensors:
        return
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
            "To measure it, give --power-command, or a daemon's config, a line that prints watts."
        )
    untried = ", ".join(found.not_run_on_real_hardware)
    out.print(f"Tested with stand-ins, not yet on real hardware: {untried}.", style="dim")


def _reading(sensor: SensorState) -> str:
    if sensor.unit == "state":
        return f"state {sensor.value:.0f}"
    return f"{number(sensor.value)} {sensor.unit}"
