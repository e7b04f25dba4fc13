"""What one sensor's highest reading says of throttling, in a run and in a soak alike."""

from __future__ import annotations

from typing import NamedTuple

from accelbench.measure import channels
from accelbench.report import Channel
from accelbench.soak_report import Sign


class Alarm(NamedTuple):
    sign: Sign
    detail: str


def alarm(channel: Channel, peak: float, *, trip_points_count: bool) -> Alarm | None:
    """A zone's first trip point may only wake its governor. Cooling devices tell if it acted."""
    name, trip_c = channel.name, channel.limit
    if channel.unit == "state" and peak > 0:
        if name.startswith(channels.COOLING):
            return Alarm("cooling_state", f"{name} reached state {peak:.0f}")
        return Alarm("throttle_flag", f"{name} was raised")
    if channel.unit == "C" and trip_points_count and trip_c and peak >= trip_c:
        detail = f"{name} reached {peak:.0f} C, with a trip point of {trip_c:.0f} C"
        return Alarm("trip_point", detail)
    return None
