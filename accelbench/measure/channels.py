"""What a channel's name and unit say about it."""

from __future__ import annotations

from accelbench.backend_findings import ELSEWHERE
from accelbench.report import Channel

RAIL = "rail:"
TOTAL = "rails"  # The sum of a board's rails.
SAMPLED = ":sampled"  # After a counter's name: the same device's watts.
OTHER_CLOCK = "frequency:"  # Of anything but the CPU.
# These have the unit `state`: 0 is well, and more is not.
COOLING = "cooling"
THROTTLE = "throttle:"
UNDER_VOLTAGE = "under-voltage:"


def is_power(channel: Channel) -> bool:
    return channel.unit in ("W", "J")


def is_cpu_clock(name: str, unit: str) -> bool:
    return unit == "MHz" and not name.startswith(OTHER_CLOCK)


def clock_counts(rate_hz: float | None, device: str) -> bool:
    """A CPU that waits, for the next frame or for an accelerator, clocks down by design."""
    return rate_hz is None and device == "cpu"


def shows_throttling(channel: Channel) -> bool:
    return channel.unit == "state" and not channel.name.startswith(UNDER_VOLTAGE)


def shows_under_voltage(channel: Channel) -> bool:
    return channel.name.startswith(UNDER_VOLTAGE)


def concerns(channel: Channel, device: str) -> bool:
    """An accelerator that the backend does not use says nothing about the run."""
    return device != ELSEWHERE and channel.device in (None, device, f"{device}:0")
