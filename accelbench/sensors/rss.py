"""The inference process's memory over time. Its scored peak is read by the process itself."""

from __future__ import annotations

import functools

import psutil

from accelbench.report import Channel
from accelbench.sensors.base import Polled, Sensor, Watched


def discover(watched: Watched) -> list[Sensor]:
    process = functools.lru_cache(maxsize=1)(psutil.Process)

    def read() -> float | None:
        try:
            resident = process(watched.pid).memory_info().rss if watched.pid else 0
        except psutil.Error:
            return None
        return resident / 2**20 if resident else None

    return [Polled(Channel(name="rss", unit="MB"), read)]
