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

from .child import serve

_IN_TRANSIT_S = 1.0  # The monitor's sending period, and time to spare.
_TIMINGS_PATIENCE_S = 5.0


class Aggregator:
    def __init__(self, supervisor: Link, data: Link) -> None:
        self._supervisor, self._data = supervisor, data
        self._ledger = Ledger()
        self._laps = LapLedger(self._ledger)
        self._timings: Timings | None = None

    def run(self) -> None:
        poller = zmq.Poller()
        for link in (self._supervisor, self._data):
            poller.register(link.socket, zmq.POLLIN)
        while True:
            poller.poll()
            while self._take_data(0):
                pass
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
            self._take_data(left_s)

    def _take_data(self, timeout_s: float) -> bool:
        message = self._data.receive(timeout_s)
        if isinstance(message, Samples):
            self._ledger.add(message)
        elif isinstance(message, Timings):
            self._timings = message
        return message is not None


def work(supervisor: Link, task: Message) -> None:
    assert isinstance(task, StartAggregator)
    data = Link.bind(zmq.PULL, task.endpoint)
    supervisor.send(Ready())
    Aggregator(supervisor, data).run()


if __name__ == "__main__":
    serve(work)
