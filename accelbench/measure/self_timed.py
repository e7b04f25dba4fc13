"""Windows from a backend that times its own loop. Its stamps are doubted before they count."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from accelbench.backends.base import SelfTimedSession, Stamped, Stretch
from accelbench.backends.self_timed import ReservingSession, disorder, impossible
from accelbench.measure import loop, pacing
from accelbench.measure.stamps import HistogramBuilder
from accelbench.measure.timer import BaseTimer
from accelbench.report import Histogram, Window

# Its clock is matched to ours over a round trip, and may be as coarse as a millisecond.
_CLOCK_SLACK_NS = 100_000_000
_CLOCK_DRIFT = 1e-3
_ROUNDING_NS = 2_000_000
# A browser may get many times quicker after the warm-up, and a window that ran out of stamps would
# be too short for a meter.
LEAST_ROOM = 2**16


class SelfTimer(BaseTimer):
    def __init__(self, session: SelfTimedSession, capacity: int, rate_hz: float | None) -> None:
        super().__init__(rate_hz)
        self._session, self._capacity = session, capacity
        self._period_ns = pacing.period_ns(rate_hz) if rate_hz else 0
        self._gaps: HistogramBuilder | None = None
        self._end_ns = 0
        if isinstance(session, ReservingSession):
            self.stamp_bytes = session.reserve(capacity, is_paced=bool(rate_hz))

    def use(self, calls: Sequence[loop.Call]) -> None:
        """The session knows its own inputs."""

    def run(self, lead_in_s: float, least_ns: int, least_calls: int, lead_out_s: float) -> Window:
        self.wait_out()
        stretch = Stretch(
            lead_in_s=lead_in_s,
            # Or a coarse clock could leave a sliver to be measured in a window of its own.
            least_s=(least_ns + _ROUNDING_NS) / 1e9,
            least_calls=max(1, least_calls),
            most_calls=self._capacity,
            lead_out_s=lead_out_s,
            period_s=self._period_ns / 1e9 or None,
        )
        self._last = last = checked_stamps(self._session, stretch)
        start_ns, calls = int(last.began_ns[0]), len(last.began_ns)
        self._end_ns = max(int(last.ended_ns[-1]), start_ns + calls * self._period_ns)
        return Window(start_ns=start_ns, end_ns=self._end_ns, iterations=calls)

    def wait_out(self) -> None:
        time.sleep(max(0, self._end_ns - time.monotonic_ns()) / 1e9)

    def count(self) -> None:
        began, ended, gaps = self._last.began_ns, self._last.ended_ns, self._last.timer_gaps_ns
        first_due_ns = int(began[0])
        if self._period_ns:  # A coarse clock can show a call a little before it was due.
            first_due_ns = int((began - self._period_ns * np.arange(len(began))).min())
        self._count_calls(began, ended, first_due_ns)
        if gaps is not None and len(gaps):
            self._gaps = self._gaps or HistogramBuilder()
            self._gaps.add_latencies(gaps)

    def timer_gaps(self) -> Histogram | None:
        return self._gaps.build() if self._gaps else None


def one_round(session: SelfTimedSession) -> tuple[int, float]:
    """Of the warm-up. A clock too coarse for one call still times the round."""
    stretch = Stretch(
        lead_in_s=0,
        least_s=loop.ROUND_NS / 1e9,
        least_calls=1,
        most_calls=loop.ROUND_CAPACITY,
        lead_out_s=0,
        period_s=None,
    )
    stamped = checked_stamps(session, stretch)
    began, ended = stamped.began_ns, stamped.ended_ns
    return len(began), float(np.median(ended - began) or (ended[-1] - began[0]) / len(began))


def checked_stamps(session: SelfTimedSession, stretch: Stretch) -> Stamped:
    asked_ns = time.monotonic_ns()
    stamped = session.time(stretch)
    done_ns = time.monotonic_ns()
    if problem := disorder(stamped, stretch) or _astray(stamped, asked_ns, done_ns):
        raise impossible(problem)
    return stamped


def _astray(stamped: Stamped, asked_ns: int, done_ns: int) -> str | None:
    slack_ns = _CLOCK_SLACK_NS + _CLOCK_DRIFT * (done_ns - asked_ns)
    if stamped.began_ns[0] < asked_ns - slack_ns or stamped.ended_ns[-1] > done_ns + slack_ns:
        return "they lie outside the time that the loop took"
    return None
