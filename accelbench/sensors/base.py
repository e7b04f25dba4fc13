"""What every sensor is: a channel, and a loop that records its readings."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from accelbench.host import files
from accelbench.messages import Fault, Readings
from accelbench.report import Channel

POWER_PERIOD_S = 0.1
STATE_PERIOD_S = 0.5


class SensorError(Exception):
    """A reading, or a whole source, is unavailable. The message says why."""


class Recording:
    """Written by a sensor's thread and drained by another."""

    def __init__(self, channel: str) -> None:
        self._channel = channel
        self._events: deque[tuple[int, float] | Fault] = deque()

    def value(self, t_ns: int, value: float) -> None:
        self._events.append((t_ns, value))

    def fault(self, reason: str, *, final: bool = False) -> None:
        self._events.append(Fault(t_ns=time.monotonic_ns(), reason=reason, final=final))

    def drain(self) -> Readings | None:
        events = [self._events.popleft() for _ in range(len(self._events))]
        if not events:
            return None
        samples = [event for event in events if not isinstance(event, Fault)]
        return Readings(
            channel=self._channel,
            t_ns=[t_ns for t_ns, _ in samples],
            values=[value for _, value in samples],
            faults=[event for event in events if isinstance(event, Fault)],
        )


class Sensor(ABC):
    channel: Channel

    @abstractmethod
    def record(self, recording: Recording, stop: threading.Event) -> None:
        """Runs in a thread of its own, so it may block."""

    def close(self) -> None:  # noqa: B027
        """End whatever `record` started."""


@dataclass
class Polled(Sensor):
    channel: Channel
    read: Callable[[], float | None]  # None: there is nothing to read just now.
    period_s: float

    def record(self, recording: Recording, stop: threading.Event) -> None:
        while not stop.is_set():
            asked_ns = time.monotonic_ns()
            try:
                value = self.read()
            except SensorError as error:
                recording.fault(str(error))
            else:
                read_ns = time.monotonic_ns()
                # After a stall nobody knows which moment a counter's value belongs to.
                stale = self.channel.unit == "J" and read_ns - asked_ns > self.period_s * 1e9
                if value is not None and not stale:
                    recording.value(read_ns, value)
            # On a common grid, so that all the sensors wake a core together and not in turn.
            time.sleep(self.period_s - time.monotonic() % self.period_s)


class Watched:
    """The process whose memory is sampled."""

    pid: int | None = None


def read_number(path: Path) -> int:
    try:
        return int(files.read(path))
    except OSError as error:
        raise SensorError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise SensorError(f"{path} does not hold a number") from None
