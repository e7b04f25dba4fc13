"""Find this machine's sensors and read each in a thread of its own."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from accelbench import paths
from accelbench.job import PowerSettings
from accelbench.measure.power_source import COMMAND_CHANNEL
from accelbench.messages import Absence, Readings
from accelbench.sensors import command, cpufreq, nvml, rapl, rss, thermal
from accelbench.sensors.base import Recording, Sensor, SensorError, Watched

_DISCOVERY_S = 10.0  # A sleeping NVIDIA driver takes seconds to answer.


class _Source(NamedTuple):
    name: str
    measures_power: bool
    discover: Callable[[], list[Sensor]]


class Sampler:
    def __init__(self, power: PowerSettings, chamber_command: str | None = None) -> None:
        self.watched = Watched()
        self._stop = threading.Event()
        self._sensors, self.absent = _discover(_sources(power, chamber_command, self.watched))
        if not power.enabled:
            self._sensors = [sensor for sensor in self._sensors if sensor.channel.scope is None]
        _make_names_unique(self._sensors)
        self.channels = [sensor.channel for sensor in self._sensors]
        self._recordings = [Recording(channel.name) for channel in self.channels]
        for sensor, recording in zip(self._sensors, self._recordings, strict=True):
            threading.Thread(target=self._run, args=(sensor, recording), daemon=True).start()

    def drain(self) -> list[Readings]:
        return [readings for recording in self._recordings if (readings := recording.drain())]

    def close(self) -> None:
        self._stop.set()
        for sensor in self._sensors:
            sensor.close()

    def _run(self, sensor: Sensor, recording: Recording) -> None:
        try:
            sensor.record(recording, self._stop)
        except Exception as error:  # One driver's surprise must not end a run.
            recording.fault(f"{sensor.channel.name} failed: {error!r}", final=True)


def _sources(power: PowerSettings, chamber: str | None, watched: Watched) -> list[_Source]:
    root = paths.sysroot()
    sources = [
        _Source("rapl", True, lambda: rapl.discover(root)),
        _Source("nvml", True, lambda: nvml.discover(watched)),
        _Source("temperature", False, lambda: thermal.discover(root)),
        _Source("clock", False, lambda: cpufreq.discover(root)),
        _Source("rss", False, lambda: rss.discover(watched)),
    ]
    if power.enabled and power.command:
        sources.insert(0, _Source(COMMAND_CHANNEL, True, lambda: [command.power_meter(power)]))
    if chamber:
        sources.append(
            _Source("chamber", False, lambda: [command.chamber(chamber, power.working_dir)])
        )
    return sources


def _discover(sources: list[_Source]) -> tuple[list[Sensor], list[Absence]]:
    """All at once and under a deadline, since a driver can hang before its first reading."""
    outcomes: dict[str, list[Sensor] | str] = {}

    def attempt(source: _Source) -> None:
        try:
            outcomes[source.name] = source.discover()
        except SensorError as error:
            outcomes[source.name] = str(error)
        except Exception as error:
            outcomes[source.name] = f"it failed: {error!r}"

    threads = [threading.Thread(target=attempt, args=(source,), daemon=True) for source in sources]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _DISCOVERY_S
    sensors: list[Sensor] = []
    absent = []
    for source, thread in zip(sources, threads, strict=True):
        thread.join(max(0, deadline - time.monotonic()))
        outcome = outcomes.get(source.name, f"it did not answer in {_DISCOVERY_S:g} s")
        if isinstance(outcome, str):
            absent.append(
                Absence(source=source.name, reason=outcome, measures_power=source.measures_power)
            )
        else:
            sensors += outcome
    return sensors, absent


def _make_names_unique(sensors: list[Sensor]) -> None:
    seen: Counter[str] = Counter()
    for sensor in sensors:
        name = sensor.channel.name
        seen[name] += 1
        if seen[name] > 1:
            sensor.channel = replace(sensor.channel, name=f"{name}#{seen[name]}")
