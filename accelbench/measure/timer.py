"""Windows of calls, back to back or paced, and the histograms that they add up to."""

from __future__ import annotations

import numpy as np

from accelbench.measure import loop, pacing
from accelbench.measure.stamps import CHUNK, HistogramBuilder, Stamps
from accelbench.report import Histogram, Lateness, Window


class Timer:
    def __init__(self, call: loop.Call, capacity: int, rate_hz: float | None) -> None:
        self.call = call
        self._rate_hz = rate_hz
        self._pacer = loop.Pacer(pacing.period_ns(rate_hz)) if rate_hz else None
        self._stamps = Stamps(2 * capacity if rate_hz else capacity)
        self.stamp_bytes = self._stamps.size_bytes
        self._service, self._from_due = HistogramBuilder(), HistogramBuilder()
        self._missed = self._calls = self._first_due_ns = 0

    def keep_loaded(self, seconds: float) -> None:
        (self._pacer.keep_loaded if self._pacer else loop.keep_loaded)(self.call, seconds)

    def time(self, least_ns: int, least_calls: int) -> Window:
        """It ends early if the stamps run out."""
        stamps = self._stamps.view
        if self._pacer:
            window, self._first_due_ns = self._pacer.time_calls(
                self.call, stamps, least_ns, least_calls
            )
        else:
            count = loop.time_calls(self.call, stamps, least_ns, least_calls)
            window = Window(start_ns=stamps[0], end_ns=stamps[count], iterations=count)
        self._calls = window.iterations
        return window

    def wait_out(self) -> None:
        """Until the last paced call's period is over."""
        if self._pacer:
            self._pacer.wait_out()

    def count(self) -> None:
        """Add the last window to the histograms. It is slow, so it is apart from `time`."""
        if self._pacer is None:
            self._service.add(self._stamps.view[: self._calls + 1])
            return
        period_ns = self._pacer.period_ns
        calls = np.asarray(self._stamps.view[: 2 * self._calls]).reshape(-1, 2)
        for first in range(0, self._calls, CHUNK):
            began, ended = calls[first : first + CHUNK].T
            due = self._first_due_ns + period_ns * np.arange(first, first + len(began))
            self._service.add_latencies(ended - began)
            self._from_due.add_latencies(ended - due)
            self._missed += int(np.count_nonzero(ended - due > period_ns))

    def take(self) -> tuple[Histogram, Lateness | None]:
        """What has been counted since the last time."""
        service, lateness = self._service.build(), None
        if self._rate_hz:
            from_due = self._from_due.build()
            lateness = Lateness(rate_hz=self._rate_hz, histogram=from_due, missed=self._missed)
        self._service, self._from_due, self._missed = HistogramBuilder(), HistogramBuilder(), 0
        return service, lateness
