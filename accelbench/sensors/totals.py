"""A board's power, from the rails that its entry or the config names. No others are added."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from accelbench.errors import suggest
from accelbench.job import PowerSettings
from accelbench.measure.channels import RAIL, TOTAL, is_power
from accelbench.report import Channel, Scope
from accelbench.sensors import boards
from accelbench.sensors.base import (
    POWER_PERIOD_S,
    TOOL_PERIOD_S,
    NotHereError,
    Polled,
    SensorError,
    powered,
)


def discover(root: Path, sensors: Mapping[str, Polled], settings: PowerSettings) -> Polled:
    """`sensors` are by the names that they were found under. It tells each rail its parent."""
    powers = {name: sensor for name, sensor in sensors.items() if is_power(sensor.channel)}
    rails = {name.removeprefix(RAIL): one for name, one in powers.items() if name.startswith(RAIL)}
    board = boards.identify(root, rails) if rails or not settings.rails else None
    for outer, inner in board.contains.items() if board else ():
        for label in inner:
            if outer in rails and label in rails:
                _set_parent(rails[label], rails[outer].channel.name)
    if settings.rails:
        return _users_total(powers, settings)
    if board is None:
        if rails:
            raise SensorError(
                "no known board has these rails; name those that make the total in power.rails"
            )
        raise NotHereError("no power rails")
    if not board.total or board.scope is None:
        raise SensorError(f"the {board.name} has no power sensor; use a meter")
    if missing := [label for label in board.total if label not in rails]:
        raise SensorError(
            f"the {board.name}'s total needs the rail {missing[0]}, which was not found; "
            "see `bench env`, and name the rails in power.rails or use a meter"
        )
    return _total([rails[label] for label in board.total], board.scope, board.only_for)


def own_name(name: str, settings: PowerSettings) -> str:
    renames = {old.removeprefix(RAIL).lower(): new for old, new in settings.rail_names.items()}
    new = renames.get(name.removeprefix(RAIL).lower()) if name.startswith(RAIL) else None
    return RAIL + new.removeprefix(RAIL) if new else name


def _users_total(powers: Mapping[str, Polled], settings: PowerSettings) -> Polled:
    known = {
        name.removeprefix(RAIL): sensor
        for found, sensor in powers.items()
        for name in (found, sensor.channel.name)
    }
    lowered = {name.lower(): sensor for name, sensor in known.items()}
    parts: list[Polled] = []
    for name in settings.rails:
        if (part := lowered.get(name.removeprefix(RAIL).lower())) is None:
            hint = suggest(name, known) if known else "This machine has none; use a meter."
            raise SensorError(f"power.rails names {name!r}, which is no rail here. {hint[:-1]}")
        parts.append(part)
    _refuse_overlap([part.channel for part in parts], [one.channel for one in powers.values()])
    if len({part.channel.unit for part in parts}) > 1:
        raise SensorError(
            "power.rails mixes counters of energy and readings of power; keep one kind"
        )
    alone = parts[0].channel if len(parts) == 1 else None
    if (scope := settings.scope or (alone.scope if alone else None)) is None:
        raise SensorError("nothing says what power.rails cover; set power.scope")
    return _total(parts, scope, alone.device if alone else None)


def _refuse_overlap(parts: Sequence[Channel], channels: Iterable[Channel]) -> None:
    parents = {channel.name: channel.parent for channel in channels}
    names = [part.name for part in parts]
    for index, name in enumerate(names):
        outer: str | None = name
        while outer:
            if outer in names[:index] + names[index + 1 :]:
                raise SensorError(f"power.rails counts {name} twice, as {outer} has it; drop one")
            outer = parents.get(outer)


def _total(parts: Sequence[Polled], scope: Scope, device: str | None) -> Polled:
    channels = [part.channel for part in parts]

    def slowest(seconds: list[float | None]) -> float | None:
        return None if None in seconds else max(value or 0.0 for value in seconds)

    def add_up() -> float:
        return sum(part.read() or 0.0 for part in parts)

    channel = Channel(
        name=TOTAL,
        unit=channels[0].unit,
        scope=scope,
        device=device,
        parts=[one.name for one in channels],
        lag_s=slowest([one.lag_s for one in channels]),
        averaging_s=slowest([one.averaging_s for one in channels]),
        refresh_s=slowest([one.refresh_s for one in channels]),
    )
    for part in parts:
        if part.channel.parent is None:
            _set_parent(part, TOTAL)
    read = add_up if channel.unit == "J" else powered(add_up, " + ".join(channel.parts))
    return Polled(channel, read, max(map(_period_if_scored_s, parts)))


def _period_if_scored_s(part: Polled) -> float:
    """A rail in a file is cheap to read. One behind a command is read only as it refreshes."""
    if part.channel.scope:
        return part.period_s
    if part.period_s == TOOL_PERIOD_S:
        return part.channel.refresh_s or TOOL_PERIOD_S
    return POWER_PERIOD_S


def _set_parent(sensor: Polled, parent: str) -> None:
    sensor.channel = replace(sensor.channel, parent=parent)
