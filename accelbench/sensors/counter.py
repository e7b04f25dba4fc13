"""A file that counts microjoules, and may wrap or be reset."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from accelbench.sensors.base import POWER_PERIOD_S, SensorError, read_number

# A reset looks like a wrap, and differs only in the absurd power that it implies.
_MOST_WATTS = 5000


class Counter:
    def __init__(self, file: Path, range_uj: int | None) -> None:
        self._file, self._range_uj = str(file), range_uj
        self._last: tuple[int, int] | None = None
        self._total_uj = 0
        self._reading = threading.Lock()  # A total reads its rails from another thread.

    def read(self) -> float:
        """The joules since the first reading."""
        with self._reading:
            now_uj, now_ns = read_number(self._file), time.monotonic_ns()
            last_uj, last_ns = self._last or (now_uj, now_ns)
            self._last = now_uj, now_ns
            gained_uj = now_uj - last_uj
            if gained_uj < 0:
                if not self._range_uj:
                    raise SensorError(
                        f"{self._file} wrapped, and its range cannot be read; measure again"
                    )
                gained_uj += self._range_uj
            seconds = max((now_ns - last_ns) / 1e9, POWER_PERIOD_S)
            if not 0 <= gained_uj / 1e6 <= _MOST_WATTS * seconds:
                raise SensorError(f"{self._file} was reset; measure again")
            self._total_uj += gained_uj
            return self._total_uj / 1e6
