"""The sensors' side of a soak: keeping them alive for days, and keeping the temperature ceiling."""

from __future__ import annotations

import time

import anyio
from msgspec.structs import replace

from accelbench import messages as m
from accelbench.errors import InputError
from accelbench.soak_evidence import CHAMBER_CHANNEL, Interval, Overheat

from .assignment import Assignment, JobFailedError
from .children import ChildFailedError
from .soak_journal import SoakJournal

_TEMPERATURE_PERIOD_S, _LOOK_AGAIN_S = 1.0, 60.0
_FIRST_TEMPERATURE_S, _LONGEST_BLIND_S = 3.0, 30.0
_LATE_DRIVER_S = 600.0  # How long a resumed soak waits, unloaded, for its thermometer.
_RETRY_S, _LONGEST_RETRY_S, _WELL_AFTER_RETRIES = 15.0, 3600.0, 10


class _Silence:
    """When to start the sensors again. It backs off, to spare a source that is only slow."""

    def __init__(self) -> None:
        self._retry_s, self._silent_s, self._well_s = _RETRY_S, 0.0, 0.0

    def calls_for_retry(self, lap_s: float, heard: bool) -> bool:
        self._silent_s = 0.0 if heard else self._silent_s + lap_s
        self._well_s = self._well_s + lap_s if heard else 0.0
        if self._well_s > _WELL_AFTER_RETRIES * _RETRY_S:
            self._retry_s = _RETRY_S
        if self._silent_s < self._retry_s:
            return False
        self._silent_s, self._retry_s = 0.0, min(2 * self._retry_s, _LONGEST_RETRY_S)
        return True


class SoakWatch:
    def __init__(self, assignment: Assignment, journal: SoakJournal) -> None:
        self.onlookers = assignment.onlookers()
        self._work, self._journal, self._limits = assignment, journal, journal.evidence.plan.limits
        self._asking = anyio.Lock()  # The laps and the ceiling's guard share the aggregator.
        self._device = journal.evidence.strands[0].backend.chip
        self._meter, self._chamber = _Silence(), _Silence()
        self._looked_at = time.monotonic()

    async def begin(self) -> None:
        """No load starts under a limit on temperature that nothing could watch."""
        await self.onlookers.begin_model(self._device)
        resumed = any(self._journal.load_ns)
        if self._limits.ceiling_c is None and (self._limits.max_temperature_c is None or resumed):
            return
        deadline = time.monotonic() + _LATE_DRIVER_S
        while not await self._gives_a_temperature():
            if not resumed:
                raise InputError(
                    "The soak has a limit on temperature, and no sensor here reads one. "
                    "See `bench env`, or drop ceiling_c and max_temperature_c."
                )
            if time.monotonic() > deadline:
                raise JobFailedError("no sensor has read a temperature since the last gap")
            self._work.progress("waiting for a temperature sensor")
            await self.onlookers.find_sensors_again(self._device)

    async def begin_turn(self, index: int) -> None:
        strand = self._journal.evidence.strands[index]
        self._device = strand.backend.chip
        async with self._asking:
            await self.onlookers.begin_model(self._device, strand.power_source)
        self._note_channels()
        if strand.power_source is None:
            source = self.onlookers.power_source
            self._journal.save_strand(index, replace(strand, power_source=source))

    async def close_lap(self, index: int, close: m.CloseLap) -> Interval:
        async with self._asking:
            await self.onlookers.replace_dead_monitor()
            lap = (await self.onlookers.ask(close, m.LapClosed)).interval
        if self._journal.evidence.strands[index].power_source != self.onlookers.power_source:
            why = "the power source changed during a gap"
            return replace(lap, joules=0.0, metered_ns=0, no_power_reason=why)
        return lap

    async def revive_silent_sensors(self, index: int, lap: Interval) -> None:
        """A meter that died, or a driver that loads late in a boot, must not cost days of data."""
        source, lap_s = self._journal.evidence.strands[index].power_source, lap.load_ns / 1e9
        metered = source is None or lap.metered_ns > 0
        aired = self._work.chamber_command is None or CHAMBER_CHANNEL in lap.sensors
        if self._meter.calls_for_retry(lap_s, metered) | self._chamber.calls_for_retry(
            lap_s, aired
        ):
            async with self._asking:
                await self.onlookers.find_sensors_again(self._device, source)
        elif time.monotonic() - self._looked_at > _LOOK_AGAIN_S:
            self._looked_at = time.monotonic()
            async with self._asking:
                await self.onlookers.look_again()
        self._note_channels()

    async def guard_ceiling(self) -> None:
        """Returns to stop the load. It does not wait for laps, which a slow or hung call delays."""
        if self._limits.ceiling_c is None:
            await anyio.sleep_forever()
        seen_at = time.monotonic()
        while self._journal.evidence.overheat is None:
            await anyio.sleep(_TEMPERATURE_PERIOD_S)
            if await self._read_temperature():
                seen_at = time.monotonic()
            elif time.monotonic() - seen_at > _LONGEST_BLIND_S:
                raise JobFailedError(
                    f"no temperature could be read for {_LONGEST_BLIND_S:.0f} s, "
                    "so the ceiling could not be kept"
                )

    def _note_channels(self) -> None:
        evidence = self._journal.evidence
        known = {one.name: one for one in (*evidence.channels, *self.onlookers.channels)}
        if (channels := list(known.values())) != evidence.channels:
            self._journal.save(replace(evidence, channels=channels))

    async def _gives_a_temperature(self) -> bool:
        for _ in range(round(4 * _FIRST_TEMPERATURE_S)):
            if await self._read_temperature():
                self._note_channels()
                return True
            await anyio.sleep(0.25)
        return False

    async def _read_temperature(self) -> bool:
        try:
            async with self._asking:
                await self.onlookers.replace_dead_monitor()
                hottest = await self.onlookers.ask(m.AskHottest(), m.Hottest)
        except ChildFailedError:
            return False
        ceiling_c = self._limits.ceiling_c
        if hottest.channel and ceiling_c and hottest.temperature_c >= ceiling_c:
            overheat = Overheat(channel=hottest.channel, temperature_c=hottest.temperature_c)
            self._journal.save(replace(self._journal.evidence, overheat=overheat))
            self._work.notice(f"Stopped: {hottest.channel} reached {hottest.temperature_c:.0f} C.")
        return hottest.channel is not None
