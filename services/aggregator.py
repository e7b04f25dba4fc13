"""Aligns samples to windows, summarises and scores, whenever the supervisor asks."""

from __future__ import annotations

import time
from collections.abc import Callable

import zmq
from msgspec.structs import replace

from accelbench.analysis.advice import advise
from accelbench.measure.conclude import conclude
from accelbench.measure.ledger import Ledger
from accelbench.messages import (
    AskHottest,
    AskPace,
    AskReadings,
    AskTemperatures,
    BatchClosed,
    BeginModel,
    CloseBatch,
    CloseIdle,
    CloseLap,
    Conclude,
    Concluded,
    Failed,
    LapClosed,
    Message,
    Pace,
    Ready,
    Samples,
    StartAggregator,
    Temperatures,
    Timings,
    UseChannels,
)
from accelbench.report import Reason, Window
from accelbench.soak.laps import LapLedger
from accelbench.transport import Link

from .child import PRESENT_SUFFIX, serve

_IN_TRANSIT_S = 1.0  # The monitor's sending period, and time to spare.
_TIMINGS_PATIENCE_S = 5.0
_PRESENT_NS = 3 * 10**9


class Aggregator:
    def __init__(self, supervisor: Link, data: Link, present: Link) -> None:
        self._supervisor, self._data, self._present = supervisor, data, present
        self._ledger = Ledger()
        self._laps = LapLedger(self._ledger)
        self._timings: Timings | None = None

    def run(self) -> None:
        while True:
            self._listen(None, self._supervisor)
            if request := self._supervisor.receive(0):
                self._supervisor.send(self._answer(request))

    def _answer(self, request: Message) -> Message:
        ledger = self._ledger
        if isinstance(request, BeginModel):
            ledger.begin(request)
            return Ready()
        if isinstance(request, UseChannels):
            ledger.model = replace(ledger.model, channels=request.channels)
            return Ready()
        if isinstance(request, AskTemperatures):
            return Temperatures(celsius=ledger.temperatures())
        if isinstance(request, AskPace):
            self._wait(ledger.knows_pace, time.monotonic() + request.patience_s)
            return ledger.pace()
        if isinstance(request, AskReadings):
            self._wait_past(request.window, Pace(problem="no power is scored"))
            return ledger.readings(request.window)
        if isinstance(request, CloseIdle):
            self._wait_past(request.window, request.pace)
            return ledger.close_idle(request)
        if isinstance(request, CloseBatch):
            return self._close_batch(request)
        if isinstance(request, CloseLap):
            return LapClosed(interval=self._laps.close(request))
        if isinstance(request, AskHottest):
            return self._laps.hottest()
        assert isinstance(request, Conclude)
        result = conclude(replace(request.draft, telemetry=ledger.telemetry()))
        return Concluded(result=replace(result, warnings=advise(result)))

    def _close_batch(self, request: CloseBatch) -> Message:
        def arrived() -> bool:
            return self._timings is not None and self._timings.ticket == request.ticket

        self._wait(arrived, time.monotonic() + _TIMINGS_PATIENCE_S)
        timings = self._timings
        if timings is None or not arrived():
            return Failed(reason=Reason(kind="crash", detail="the timings were lost on the way"))
        self._wait_past(timings.windows[-1], request.pace)
        return BatchClosed(measurement=self._ledger.close_batch(request, timings))

    def _wait_past(self, window: Window, pace: Pace) -> None:
        deadline = self._ledger.overdue_ns(window, pace) / 1e9 + _IN_TRANSIT_S
        self._wait(lambda: self._ledger.has_passed(window, pace), deadline)

    def _wait(self, done: Callable[[], bool], deadline: float) -> None:
        while not done() and (left_s := deadline - time.monotonic()) > 0:
            self._listen(left_s)

    def _listen(self, timeout_s: float | None, *also: Link) -> None:
        zmq.select([link.socket for link in (self._data, self._present, *also)], [], [], timeout_s)
        while message := self._data.receive(0):
            if isinstance(message, Samples):
                self._ledger.add(message)
            elif isinstance(message, Timings):
                self._timings = message
        if self._present.receive(0):
            self._present.send(Temperatures(celsius=self._present_temperatures()))

    def _present_temperatures(self) -> dict[str, float]:
        """By the clock, since the ledger's time stands still while the monitor is silent."""
        ledger, since_ns = self._ledger, time.monotonic_ns() - _PRESENT_NS
        return {
            name: celsius
            for name, celsius in ledger.temperatures().items()
            if ledger.timelines[name].t_ns[-1] > since_ns
        }


def work(supervisor: Link, task: Message) -> None:
    assert isinstance(task, StartAggregator)
    data = Link.bind(zmq.PULL, task.endpoint)
    present = Link.bind(zmq.REP, task.endpoint + PRESENT_SUFFIX)
    supervisor.send(Ready())
    Aggregator(supervisor, data, present).run()


if __name__ == "__main__":
    serve(work)
