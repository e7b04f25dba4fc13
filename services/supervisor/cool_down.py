"""Waiting between measurements, so that a late batch does not inherit an early one's heat."""

from __future__ import annotations

import time
from collections.abc import Callable

import anyio

from accelbench import messages as m
from accelbench.report import CoolDown

from .onlookers import Onlookers

WITHIN_C = 2.0  # Many sensors count whole degrees.
_LOOK_S = 0.5
_FIRST_READING_S = 2.0


class Cooling:
    def __init__(self, onlookers: Onlookers) -> None:
        self._onlookers = onlookers
        self._start_c: dict[str, float] | None = None

    async def note_start(self) -> None:
        """Only the first call counts: it comes before the job's first load."""
        deadline = time.monotonic() + _FIRST_READING_S
        has_sensor = any(channel.unit == "C" for channel in self._onlookers.channels)
        while self._start_c is None:
            if (found := await self._read()) or not has_sensor or time.monotonic() > deadline:
                self._start_c = found
            else:
                await anyio.sleep(_LOOK_S)

    async def wait(self, longest_s: float, show: Callable[[str], None]) -> CoolDown:
        """Each sensor is held to its own start, since the hottest may be one that never moves."""
        began, shown = time.monotonic(), False
        start_c = self._start_c or {}
        while True:
            now_c, waited_s = await self._read(), time.monotonic() - began
            excesses = [(now_c[name] - start_c[name], name) for name in now_c if name in start_c]
            if not excesses:
                return CoolDown(waited_s=waited_s, cooled=None, excess_c=None, channel=None)
            excess_c, name = max(excesses)
            if (cooled := excess_c <= WITHIN_C) or waited_s >= longest_s:
                return CoolDown(waited_s=waited_s, cooled=cooled, excess_c=excess_c, channel=name)
            if not shown:
                show(f"cooling from {now_c[name]:.0f} to {start_c[name]:.0f} C")
                shown = True
            await anyio.sleep(_LOOK_S)

    async def _read(self) -> dict[str, float]:
        await self._onlookers.replace_dead_monitor()
        return (await self._onlookers.ask(m.AskTemperatures(), m.Temperatures)).celsius
