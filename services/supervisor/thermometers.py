"""The present temperatures, got without touching a meter or the link that a job depends on."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import anyio
import zmq

from accelbench import messages as m
from accelbench.errors import InputError, one_line
from accelbench.sensors import replay, thermal
from accelbench.sensors.base import Polled, SensorError
from accelbench.soak_evidence import CHAMBER_CHANNEL
from accelbench.transport import ipc_endpoint

from ..child import PRESENT_SUFFIX
from .links import AsyncLink
from .onlookers import DATA_SOCKET

_FRESH_S = 1.0  # However many ask, and however often, the sensors are read no more than this.
_ANSWER_S, _READ_S, _LOOK_S = 0.5, 1.0, 0.005
_STUCK = "a thermal zone does not answer; its driver may be stuck, see `dmesg`"


class Heat(NamedTuple):
    celsius: dict[str, float]  # The device's own sensors, by channel.
    why_none: str | None = None
    chamber_c: float | None = None


class Thermometers:
    def __init__(self, job_dir: Callable[[], Path | None]) -> None:
        self._job_dir = job_dir
        self._reading = anyio.Lock()
        self._latest: tuple[float, Heat] | None = None
        self._zones = _Zones()

    async def read(self) -> Heat:
        """A job's monitor has read them anyway, and knows the accelerators' too."""
        async with self._reading:
            if self._latest is None or time.monotonic() - self._latest[0] > _FRESH_S:
                folder = self._job_dir()
                celsius = await _from_aggregator(folder) if folder else {}
                chamber_c = celsius.pop(CHAMBER_CHANNEL, None)
                heat = Heat(celsius) if celsius else await self._zones.read()
                self._latest = time.monotonic(), heat._replace(chamber_c=chamber_c)
            return self._latest[1]


async def _from_aggregator(job_dir: Path) -> dict[str, float]:
    """On a socket of its own, so that a late answer can be dropped and no job is the wiser."""
    name = DATA_SOCKET + PRESENT_SUFFIX
    if not (job_dir / name).exists():
        return {}
    link = AsyncLink(zmq.REQ, ipc_endpoint(job_dir, name), connect=True)
    try:
        await link.send(m.AskTemperatures())
        with anyio.move_on_after(_ANSWER_S):
            answer = await link.receive()
            assert isinstance(answer, m.Temperatures)
            return answer.celsius
        return {}
    finally:
        link.close(0)


class _Zones:
    """The kernel's files, which any number of processes can read at once.

    A driver can block a reader for ever, so each has a daemon thread, and never a second one.
    """

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    async def read(self) -> Heat:
        found: dict[str, Polled] = {}
        celsius: dict[str, float] = {}
        faults: list[str] = []

        def reader(name: str, sensor: Polled) -> Callable[[], None]:
            def read() -> None:
                if (value := sensor.read()) is not None:
                    celsius[name] = value

            return read

        await self._attempt({"": lambda: found.update(_discover())}, faults)
        await self._attempt({name: reader(name, one) for name, one in dict(found).items()}, faults)
        if celsius:
            return Heat(dict(sorted(celsius.items())))
        return Heat({}, one_line(faults[0]) if faults else _STUCK)

    async def _attempt(self, steps: dict[str, Callable[[], None]], faults: list[str]) -> None:
        def run(step: Callable[[], None]) -> None:
            try:
                step()
            except (SensorError, InputError, OSError) as error:
                faults.append(str(error))

        self._threads = {name: one for name, one in self._threads.items() if one.is_alive()}
        started = {
            name: threading.Thread(target=run, args=(step,), daemon=True)
            for name, step in steps.items()
            if name not in self._threads
        }
        self._threads |= started
        for thread in started.values():
            thread.start()
        with anyio.move_on_after(_READ_S):
            while any(thread.is_alive() for thread in started.values()):
                await anyio.sleep(_LOOK_S)


def _discover() -> dict[str, Polled]:
    """Under the names that the monitor gives them."""
    found: dict[str, Polled] = {}
    seen: Counter[str] = Counter()
    for sensor in thermal.discover(replay.root()):
        if isinstance(sensor, Polled) and sensor.channel.unit == "C":
            seen[name := sensor.channel.name] += 1
            found[name + f"#{seen[name]}" * (seen[name] > 1)] = sensor
    if not found:
        raise SensorError("no thermal zone here has a temperature")
    return found
