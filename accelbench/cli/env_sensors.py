"""`bench env --watch`, `--check-power` and `--snapshot`, and the table of sensors."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click
import msgspec
from rich.live import Live
from rich.table import Table

from accelbench.availability import SensorState
from accelbench.cli import terminal
from accelbench.cli.terminal import number, text
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE, INTERRUPTED
from accelbench.host import lock
from accelbench.job import PowerSettings
from accelbench.measure.power_source import METER_CHANNELS
from accelbench.measure.response import Response
from accelbench.report_file import to_json
from accelbench.sensors import replay, snapshot
from accelbench.sensors.survey import Survey

_WATCH_PERIOD_S = 1.0
_WARM_UP_S = 0.4  # A run has loaded the device for about this long before its untimed load.


def sensor_table(sensors: Sequence[SensorState]) -> Table:
    table = terminal.table("sensor", "scope", "reading", left=3)
    for sensor in sorted(sensors, key=lambda one: one.scope is None):
        if sensor.has_hardware and sensor.name != "rss":
            scope = sensor.scope or (f"in {sensor.parent}" if sensor.parent else "")
            table.add_row(*map(text, (sensor.name, scope, _reading(sensor))))
    return table


def watch(power: PowerSettings, as_json: bool) -> int:
    """It leaves the machine's lock alone, so it can look on while something is measured."""
    out = terminal.console()
    live = Live(console=out, auto_refresh=False)
    for ending in (signal.SIGINT, signal.SIGTERM):  # Either way the cursor comes back.
        signal.signal(ending, signal.default_int_handler)
    with closing(Survey(power)) as survey:
        try:
            survey.settle()
            if out.is_terminal and not as_json:
                live.start()
            while not out.quiet:
                sensors = survey.states()
                if as_json:
                    line = {"monotonic_ns": time.monotonic_ns(), "sensors": sensors}
                    out.print(msgspec.json.encode(line).decode(), soft_wrap=True)
                elif live.is_started:
                    live.update(sensor_table(sensors), refresh=True)
                else:
                    out.print(time.strftime("%H:%M:%S"), sensor_table(sensors), "")
                survey.move_on(_WATCH_PERIOD_S)
        except KeyboardInterrupt:
            return INTERRUPTED
        finally:
            live.stop()
    return DONE


def check_power(power: PowerSettings, as_json: bool) -> int:
    if (held := lock.try_lock()) is None:
        raise InputError("A measurement is using this machine. Check the power once it has ended.")

    def announce(seconds: float) -> None:
        click.echo(f"Loading every core twice; this takes {seconds:.0f} s.", err=True)

    try:
        with closing(Survey(power)) as survey:
            survey.settle()
            scored, states = survey.scored(), survey.states()
            responses = survey.step_the_load(announce)
    finally:
        os.close(held)
    chosen = next((one for one in responses if one.name == scored), None)
    verdict = _verdict(chosen, power)
    if as_json:
        found = {"scored_power": scored, "verdict": verdict, "sources": responses}
        click.echo(to_json(found), nl=False)
    else:
        _print_responses(responses, states, verdict)
    return DONE if chosen and chosen.responds else ANSWER_IS_NO


def save_snapshot(path: Path, as_json: bool) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            raise InputError(f"{path} exists already. Give --snapshot a new file's name.")
        taken = snapshot.take(replay.root())
        with path.open("x", encoding="utf-8") as file:
            file.write(to_json(taken))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    if as_json:
        counts = {"files": len(taken.files), "tools": len(taken.tools)}
        click.echo(to_json({"path": str(path), **counts, "unreadable": taken.unreadable}), nl=False)
        return DONE
    out = terminal.console()
    out.print(
        text(f"Saved {len(taken.files)} sensor files and {len(taken.tools)} commands' output."),
        "It is plain JSON, with no serial numbers or addresses.",
    )
    if taken.unreadable:
        out.print(f"{len(taken.unreadable)} could not be read, and are listed in it; root may.")
    out.print(text(f"To replay it: ACCELBENCH_SYSROOT={path} bench env"), soft_wrap=True)
    return DONE


def _reading(sensor: SensorState) -> str:
    if sensor.reason:
        return sensor.reason if sensor.unit == "MB" else f"none: {sensor.reason}"
    if sensor.unit == "state":
        return f"state {sensor.value:.0f}"
    if sensor.unit in ("%", "cores"):
        return f"{sensor.value:.{1 if sensor.unit == '%' else 2}f} {sensor.unit}"
    return f"{number(sensor.value)} {sensor.unit}"


def _verdict(chosen: Response | None, power: PowerSettings) -> str:
    if chosen is None:
        return "No working source covers the CPU. `bench env` says why; a meter would."
    if chosen.responds is None:
        return f"{chosen.name} would be scored, but failed during the check."
    if not chosen.responds:
        return (
            f"{chosen.name} would be scored, but {chosen.null_reasons['lag_s']}. Check that it "
            "meters this device and that nothing else is running; if it is only slow, set "
            "power.lag_seconds and check again."
        )
    words = f"{chosen.name} is scored, and follows the load."
    # Rounded up, since too short a guard gives wrong watts and too long a one only takes time.
    lag_s, averaging_s = ((one or 0) + 0.05 for one in (chosen.lag_s, chosen.averaging_s))
    settings = f"power.lag_seconds = {lag_s:.1f} and power.averaging_seconds = {averaging_s:.1f}"
    if (chosen.settles_s or 0) > (chosen.allowed_s or 0) + _WARM_UP_S:
        return f"{words} A run would not wait long enough for it, and read low: set {settings}."
    if chosen.name in METER_CHANNELS and None in (power.lag_seconds, power.averaging_seconds):
        return f"{words} To align it exactly, set {settings}."
    return words


def _print_responses(
    responses: Sequence[Response], states: Sequence[SensorState], verdict: str
) -> None:
    out = terminal.console()
    headers = ("idle W", "loaded W", "period s", "lag s", "averaging s")
    table = terminal.table("source", "scope", "responds", *headers, left=3)
    for one in responses:
        answer = {True: "yes", False: "no", None: "unknown"}[one.responds]
        times = (one.period_s, one.lag_s, one.averaging_s)
        table.add_row(
            *map(text, (one.name, one.scope or "", answer)),
            *map(number, (one.idle_w, one.loaded_w)),
            *("-" if seconds is None else f"{seconds:.2f}" for seconds in times),
        )
    if responses:
        out.print(table)
        out.print()
    for one in responses:
        if one.responds is None:
            out.print(text(f"{one.name}: {one.null_reasons['responds']}.", "dim"))
    for state in states:
        if state.unit is None and state.has_hardware:
            out.print(text(f"{state.name}: {state.reason}.", "dim"))
    out.print(text(verdict))
