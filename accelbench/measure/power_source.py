"""Which one power channel is scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from accelbench.job import PowerSettings
from accelbench.messages import Absence
from accelbench.report import Channel, Scope

COMMAND_CHANNEL = "power-command"
TURNED_OFF = "power measurement is turned off"
_WIDEST_FIRST = get_args(Scope)


def choose(
    channels: Sequence[Channel], absent: Sequence[Absence], settings: PowerSettings, device: str
) -> Channel | str:
    """The user's meter, or else the widest scope that contains `device`, or else why none."""
    if not settings.enabled:
        return TURNED_OFF
    powers = [channel for channel in channels if channel.scope]
    reasons = {entry.source: entry.reason for entry in absent if entry.measures_power}
    if settings.command:
        # Never a built-in sensor instead: its scope is not the one that was asked for.
        powers = [channel for channel in powers if channel.name == COMMAND_CHANNEL]
        reasons = {name: why for name, why in reasons.items() if name == COMMAND_CHANNEL}
    usable = [channel for channel in powers if _contains(channel, device)]
    if usable:
        return min(usable, key=lambda channel: _WIDEST_FIRST.index(channel.scope))
    reasons |= {c.name: f"its scope, {c.scope}, does not contain the {device}" for c in powers}
    return f"no power source ({'; '.join(f'{name}: {why}' for name, why in reasons.items())})"


def _contains(channel: Channel, device: str) -> bool:
    if channel.scope == "accelerator":
        return device != "cpu" and channel.device in (None, device)
    return device == "cpu" or channel.scope in ("wall", "board", "module")
