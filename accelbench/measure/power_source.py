"""Which one power channel is scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_args

from msgspec.structs import replace

from accelbench.backend_findings import ELSEWHERE
from accelbench.job import PowerSettings
from accelbench.measure.channels import TOTAL, concerns
from accelbench.messages import Absence
from accelbench.report import Channel, Scope

COMMAND_CHANNEL, PLUG_CHANNEL = "power-command", "plug"
METER_CHANNELS = (COMMAND_CHANNEL, PLUG_CHANNEL)
TURNED_OFF = "power measurement is turned off"
NO_SOURCE = "no power source"
_WIDEST_FIRST = get_args(Scope)


def meter_channel(name: str, settings: PowerSettings) -> Channel:
    scope = settings.scope or ("wall" if settings.url else "board")
    return as_told(Channel(name=name, unit="W", scope=scope), settings)


def as_told(channel: Channel, settings: PowerSettings) -> Channel:
    """With whatever the config says of its timing."""
    told: dict[str, Any] = {
        "lag_s": settings.lag_seconds,
        "averaging_s": settings.averaging_seconds,
        "refresh_s": settings.refresh_seconds,
    }
    return replace(channel, **{key: value for key, value in told.items() if value is not None})


def rank(
    channels: Sequence[Channel], absent: Sequence[Absence], settings: PowerSettings, device: str
) -> list[Channel] | str:
    """The user's choice, or else those that contain `device` from the widest, or else why none."""
    if not settings.enabled:
        return TURNED_OFF
    if device == ELSEWHERE:
        return "the model ran on another machine"
    powers = [channel for channel in channels if channel.scope]
    reasons = {one.source: one.reason for one in absent if one.measures_power and one.has_hardware}
    if settings.has_meter or settings.rails:
        # Never another sensor instead: its scope is not the one that was asked for.
        wanted = METER_CHANNELS if settings.has_meter else (TOTAL,)
        powers = [channel for channel in powers if channel.name in wanted]
        reasons = {name: why for name, why in reasons.items() if name in wanted}
    if usable := widest_first(powers, device):
        return usable
    reasons |= {c.name: f"its scope, {c.scope}, does not contain the {device}" for c in powers}
    causes = "; ".join(f"{name}: {why}" for name, why in reasons.items())
    return f"{NO_SOURCE} ({causes or 'this machine has no power sensor; use a meter'})"


def widest_first(channels: Sequence[Channel], device: str) -> list[Channel]:
    usable = (channel for channel in channels if channel.scope and _contains(channel, device))
    return sorted(usable, key=lambda channel: _WIDEST_FIRST.index(channel.scope))


def _contains(channel: Channel, device: str) -> bool:
    if not concerns(channel, device):
        return False
    if channel.scope == "accelerator":
        return device != "cpu"
    return device == "cpu" or channel.scope in ("wall", "board", "module")
