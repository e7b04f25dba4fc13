"""One channel's readings as they accumulate."""

from __future__ import annotations

import bisect
import itertools
import statistics
from array import array
from collections import deque

from accelbench.messages import Fault, Readings
from accelbench.report import Channel, Series

_PERIOD_FROM_LAST = 50
_CHANGES_KEPT = 17
_MOST_FAULTS = 4096
_FAULTS_TO_GIVE_UP = 10


class Timeline:
    def __init__(self) -> None:
        self.t_ns = array("q")
        self.values = array("d")
        self.changes_ns: deque[int] = deque(maxlen=_CHANGES_KEPT)  # When a new value was read.
        self.faults: deque[Fault] = deque(maxlen=_MOST_FAULTS)

    def add(self, readings: Readings) -> None:
        for t_ns, value in zip(readings.t_ns, readings.values, strict=True):
            if not self.t_ns or t_ns > self.t_ns[-1]:
                if self.values and value != self.values[-1]:
                    self.changes_ns.append(t_ns)
                self.t_ns.append(t_ns)
                self.values.append(value)
        self.faults.extend(readings.faults)

    def forget_old(self, before_ns: int = 2**63) -> None:
        """Enough is always kept to know the period."""
        old = min(bisect.bisect_left(self.t_ns, before_ns), len(self.t_ns) - _PERIOD_FROM_LAST)
        del self.t_ns[: max(0, old)]
        del self.values[: max(0, old)]

    def period_s(self) -> float | None:
        gaps = [late - early for early, late in itertools.pairwise(self.t_ns[-_PERIOD_FROM_LAST:])]
        return statistics.median(gaps) / 1e9 if gaps else None

    def has_given_up(self) -> bool:
        only_faults = len(self.faults) >= _FAULTS_TO_GIVE_UP and not self.t_ns
        return only_faults or bool(self.ending())

    def ending(self) -> str | None:
        """Why the sensor has stopped for good, if it has."""
        last = self.faults[-1] if self.faults else None
        if last and last.final and (not self.t_ns or last.t_ns >= self.t_ns[-1]):
            return last.reason
        return None

    def fault_between(self, start_ns: int, end_ns: int) -> str | None:
        during = (fault for fault in reversed(self.faults) if start_ns <= fault.t_ns <= end_ns)
        return next((fault.reason for fault in during), None)

    def between(self, channel: Channel, start_ns: int, end_ns: int, most: int) -> Series:
        """The readings in a span, evenly thinned to at most `most`."""
        first = bisect.bisect_left(self.t_ns, start_ns)
        last = bisect.bisect_right(self.t_ns, end_ns)
        if channel.unit == "state":  # The next reading tells of the span's last moments.
            last = min(last + 1, len(self.t_ns))
        stride = max(1, -(-(last - first) // most))
        kept = list(range(first, last, stride))
        if channel.unit in ("state", "C"):  # Thinning must not lose a flag or a peak.
            parts = (range(index, min(index + stride, last)) for index in kept)
            kept = [max(part, key=self.values.__getitem__) for part in parts]
        return Series(
            channel=channel.name,
            unit=channel.unit,
            t_ns=[self.t_ns[index] for index in kept],
            values=[round(self.values[index], 6) for index in kept],
        )
