"""The monitor and the aggregator, which last for a job and are replaced if they die."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from accelbench.job import PowerSettings
from accelbench.measure import power_source
from accelbench.messages import (
    AskPace,
    BeginModel,
    Message,
    Pace,
    Ready,
    Sensors,
    StartAggregator,
    StartMonitor,
    Watch,
)
from accelbench.report import Channel
from accelbench.transport import ipc_endpoint

from .children import Child, ChildFailedError

M = TypeVar("M", bound=Message)

_ANSWER_S = 30.0
_METER_PATIENCE_S = 12.0


class AggregatorLostError(ChildFailedError):
    pass


class Onlookers:
    def __init__(self, run_dir: Path, power: PowerSettings, chamber: str | None = None) -> None:
        self.data_endpoint = ipc_endpoint(run_dir, "data")
        self._run_dir, self._power, self._chamber = run_dir, power, chamber
        self._watched: int | None = None
        self._children: dict[str, Child] = {}
        self._unbriefed: set[str] = set()
        self._has_newcomer = False
        self._sensors = Sensors(channels=[], absent=[])
        self._monitor_failure: str | None = None
        self._model: BeginModel | None = None

    async def spawn(self) -> None:
        """Without waiting for them, so that they start up while a model is prepared."""
        for role in ("aggregator", "monitor"):
            await self._spawn_if_dead(role)

    async def begin_model(self, device: str) -> list[Channel]:
        await self._brief_monitor()
        if self._monitor_failure:  # It may only have been killed as it started.
            await self._brief_monitor()
        sensors = self._sensors
        chosen = self._monitor_failure or power_source.choose(
            sensors.channels, sensors.absent, self._power, device
        )
        self._model = BeginModel(
            channels=sensors.channels,
            power=None if isinstance(chosen, str) else chosen,
            no_power_reason=chosen if isinstance(chosen, str) else "",
        )
        await self.ask(self._model, Ready)
        return sensors.channels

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

    async def find_sensors_again(self, device: str) -> None:
        """With a new monitor, and so a new meter, while the load goes on."""
        await self._children["monitor"].end()
        await self.begin_model(device)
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
            self._children[role] = await Child.start(role, self._run_dir)
            self._unbriefed.add(role)
            self._has_newcomer = True
        return self._children[role]
