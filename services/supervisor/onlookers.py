"""The monitor and the aggregator, which last for a job and are replaced if they die."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from accelbench.job import PowerSettings
from accelbench.measure import power_source
from accelbench.messages import (
    AskPace,
    BeginModel,
    LookAgain,
    Message,
    Pace,
    Ready,
    Sensors,
    StartAggregator,
    StartMonitor,
    UseChannels,
    Watch,
)
from accelbench.report import Channel
from accelbench.transport import ipc_endpoint

from .children import Child, ChildFailedError

M = TypeVar("M", bound=Message)

DATA_SOCKET = "data"
_ANSWER_S = 30.0
_METER_PATIENCE_S = 12.0


class AggregatorLostError(ChildFailedError):
    pass


class Onlookers:
    def __init__(
        self,
        run_dir: Path,
        power: PowerSettings,
        chamber: str | None = None,
        restarts: Counter[str] | None = None,
    ) -> None:
        self.data_endpoint = ipc_endpoint(run_dir, DATA_SOCKET)
        self._restarts = Counter() if restarts is None else restarts
        self._run_dir, self._power, self._chamber = run_dir, power, chamber
        self._watched: int | None = None
        self._children: dict[str, Child] = {}
        self._unbriefed: set[str] = set()
        self._dismissed: Child | None = None  # Its replacement is no restart.
        self._has_newcomer = False
        self._sensors = Sensors(channels=[], absent=[])
        self._monitor_failure: str | None = None
        self._model: BeginModel | None = None

    async def spawn(self) -> None:
        """Without waiting for them, so that they start up while a model is prepared."""
        for role in ("aggregator", "monitor"):
            await self._spawn_if_dead(role)

    async def begin_model(self, device: str, preferred: Channel | None = None) -> None:
        """Settles the scored source: the widest that works, unless an earlier choice is there."""
        await self._brief_monitor()
        if self._monitor_failure:  # It may only have been killed as it started.
            await self._brief_monitor()
        if self._model:
            await self.look_again()
        ranked = self._monitor_failure or power_source.rank(
            self.channels, self._sensors.absent, self._power, device
        )
        if isinstance(ranked, str):
            await self._begin(None, ranked)
            return
        ranked = [preferred] if preferred in ranked else ranked
        for channel in ranked if len(ranked) > 1 else ():
            await self._begin(channel)
            pace = await self.ask(AskPace(patience_s=_METER_PATIENCE_S), Pace, _METER_PATIENCE_S)
            if not pace.problem:
                return
        await self._begin(ranked[0])

    async def look_again(self) -> None:
        """For sensors that have appeared. A monitor that dies of it is replaced like any other."""
        await self._brief_monitor()
        with suppress(ChildFailedError):
            self._sensors = await self._children["monitor"].ask(LookAgain(), Sensors, _ANSWER_S)
        if self._model:
            # Those that have gone are kept, so that the report says what became of them.
            known = {one.name: one for one in (*self._model.channels, *self.channels)}
            if (channels := list(known.values())) != self._model.channels:
                self._model = replace(self._model, channels=channels)
                await self.ask(UseChannels(channels=channels), Ready)

    async def _begin(self, power: Channel | None, why_not: str = "") -> None:
        self._model = BeginModel(channels=self.channels, power=power, no_power_reason=why_not)
        await self.ask(self._model, Ready)

    @property
    def model_channels(self) -> list[Channel]:
        return self._model.channels if self._model else []

    @property
    def unread(self) -> dict[str, str]:
        return {one.source: one.reason for one in self._sensors.absent if one.has_hardware}

    @property
    def channels(self) -> list[Channel]:
        return self._sensors.channels

    @property
    def power_source(self) -> Channel | None:
        return self._model.power if self._model else None

    async def replace_dead_monitor(self) -> None:
        """While the load goes on."""
        if not self._children["monitor"].alive:
            await self._brief_monitor()
            await self.watch(self._watched)

    async def find_sensors_again(self, device: str, preferred: Channel | None = None) -> None:
        """With a new monitor, and so a new meter, while the load goes on."""
        if (monitor := self._children["monitor"]).alive:
            self._dismissed = monitor
        await monitor.end()
        await self.begin_model(device, preferred)
        await self.watch(self._watched)

    async def pace(self) -> Pace:
        """What the power source needs of the next window. Whichever has died is replaced first."""
        await self._brief_monitor()
        await self._spawn_if_dead("aggregator")
        # A silent meter is waited for once, not before every batch.
        patience_s = _METER_PATIENCE_S if self._has_newcomer else 0
        self._has_newcomer = False
        return await self.ask(AskPace(patience_s=patience_s), Pace, patience_s)

    def monitor_problem(self) -> str | None:
        monitor = self._children["monitor"]
        return None if monitor.alive else str(monitor.death())

    async def watch(self, pid: int | None) -> None:
        self._watched = pid
        if self._monitor_failure is None:
            await self._children["monitor"].send(Watch(pid=pid), _ANSWER_S)

    async def ask(self, request: Message, answer: type[M], extra_s: float = 0) -> M:
        """Ask the aggregator; if it has died, or dies meanwhile, ask a new one."""
        try:
            return await (await self._aggregator()).ask(request, answer, _ANSWER_S + extra_s)
        except ChildFailedError:
            await self._children["aggregator"].end()
        return await (await self._aggregator()).ask(request, answer, _ANSWER_S + extra_s)

    async def ask_once(self, request: Message, answer: type[M], extra_s: float) -> M:
        """For a request that only the aggregator that saw the window can answer."""
        aggregator = self._children["aggregator"]
        try:
            return await aggregator.ask(request, answer, _ANSWER_S + extra_s)
        except ChildFailedError as error:
            await aggregator.end()
            raise AggregatorLostError("crash", str(error)) from None

    async def end(self) -> None:
        for child in self._children.values():
            await child.end()

    async def _brief_monitor(self) -> None:
        monitor = await self._spawn_if_dead("monitor")
        if "monitor" in self._unbriefed:
            self._unbriefed.remove("monitor")
            start = StartMonitor(
                power=self._power, chamber_command=self._chamber, aggregator=self.data_endpoint
            )
            try:
                self._sensors = await monitor.ask(start, Sensors, _ANSWER_S)
                self._monitor_failure, monitor.step = None, "sampling"
            except ChildFailedError as error:
                self._monitor_failure = str(error)

    async def _aggregator(self) -> Child:
        aggregator = await self._spawn_if_dead("aggregator")
        if "aggregator" in self._unbriefed:
            self._unbriefed.remove("aggregator")
            await aggregator.ask(StartAggregator(endpoint=self.data_endpoint), Ready, _ANSWER_S)
            aggregator.step = "collecting"
            if self._model:
                await aggregator.ask(self._model, Ready, _ANSWER_S)
        return aggregator

    async def _spawn_if_dead(self, role: str) -> Child:
        child = self._children.get(role)
        if child is None or not child.alive:
            if child:
                await child.end()
                self._restarts[role] += child is not self._dismissed
            self._children[role] = await Child.start(role, self._run_dir)
            self._unbriefed.add(role)
            self._has_newcomer = True
        return self._children[role]
