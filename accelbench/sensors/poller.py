"""Read many quick sensors from one thread, since waking a thread costs more than a reading."""

from __future__ import annotations

import threading
import time
from collections import deque

from accelbench.sensors.base import STATE_PERIOD_S, Polled, Recording, wait_for_beat

_QUICK_S = 0.002
_STUCK_S = 0.02
_QUICK_READINGS_TO_JOIN = 2

_Member = tuple[Polled, Recording]


class Poller:
    """A sensor has a thread of its own until it has proved quick, and again once it is slow."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._members: list[_Member] = []
        self._due: deque[_Member] = deque()
        self._current: _Member | None = None
        self._worker = 0  # A stuck worker is replaced, and learns of it from this number.
        self._changing = threading.Lock()
        threading.Thread(target=self._work, args=(0,), daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    def admit(self, sensor: Polled, recording: Recording) -> None:
        """Polls in the caller's thread, for as long as the sensor is slow."""
        quick = 0
        while not self._stop.is_set():
            quick = quick + 1 if sensor.poll(recording) < _QUICK_S else 0
            if quick == _QUICK_READINGS_TO_JOIN:
                time.sleep(_STUCK_S)  # Or it could be read twice in this beat.
                with self._changing:
                    self._members.append((sensor, recording))
                return
            wait_for_beat(STATE_PERIOD_S)

    def _work(self, number: int) -> None:
        member: _Member | None = None
        while not self._stop.is_set():
            with self._changing:
                if self._worker != number:
                    break
                member = self._current = self._due.popleft() if self._due else None
            if member:
                member[0].poll(member[1])
            else:
                wait_for_beat(STATE_PERIOD_S)
                with self._changing:
                    self._due.extend(self._members)
        if member:
            wait_for_beat(STATE_PERIOD_S)
            self.admit(*member)

    def _watch(self) -> None:
        while not self._stop.is_set():
            wait_for_beat(STATE_PERIOD_S, _STUCK_S)
            while (self._current or self._due) and not self._stop.is_set():
                suspect = self._current
                time.sleep(_STUCK_S)
                with self._changing:
                    if suspect and self._current is suspect:
                        self._members = [one for one in self._members if one is not suspect]
                        self._worker, self._current = self._worker + 1, None
                        threading.Thread(
                            target=self._work, args=(self._worker,), daemon=True
                        ).start()
