"""Paced calls, on a clock that only sleeping and calling move."""

import pytest

from accelbench.measure import loop, pacing
from accelbench.measure.histogram import latency_ms
from accelbench.measure.timer import Timer

MS = 1_000_000


class Clock:
    def __init__(self):
        self.now_ns, self.call_ms, self.starts = 10**12, [], []

    def monotonic_ns(self):
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)

    def call(self):
        self.starts.append(self.now_ns)
        self.now_ns += (self.call_ms.pop(0) if self.call_ms else 5) * MS


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(loop, "time", fake := Clock())
    return fake


def timed(timer, seconds):
    window = timer.time(seconds * 1000 * MS, 1)
    timer.count()
    service, lateness = timer.take()
    assert pacing.agrees(lateness, service)
    return window, latency_ms(service), pacing.paced_figures(lateness)


def test_on_time_the_window_is_a_whole_number_of_periods(clock):
    window, service, paced = timed(Timer(clock.call, 1000, 100), 2)
    assert (window.iterations, window.end_ns - window.start_ns) == (200, 2000 * MS)
    assert (service.max, paced.latency_ms.max, paced.missed_deadlines) == (5, 5, 0)


def test_a_stall_hides_in_the_service_time_and_shows_from_the_schedule(clock):
    clock.call_ms = [5] * 100 + [1000]
    window, service, paced = timed(Timer(clock.call, 2000, 100), 10)
    assert window.iterations == 1000
    assert service.p99 == pytest.approx(5, rel=1e-3)
    # The backlog of 990 ms shrinks by 5 ms a call.
    assert paced.latency_ms.p99 == pytest.approx(950, rel=1e-3)
    assert paced.missed_deadlines == 198


def test_a_backlog_carries_into_the_next_lap_but_our_own_work_does_not(clock):
    clock.call_ms = [20] * 100
    timer = Timer(clock.call, 1000, 100)
    first = timed(timer, 1)[2]
    clock.sleep(3)
    second = timed(timer, 1)[2]
    assert second.latency_ms.min == first.latency_ms.max + 10


def test_the_beat_is_kept_from_the_lead_in_through_several_windows(clock):
    timer = Timer(clock.call, 1000, 10)
    timer.keep_loaded(1)
    for _ in range(2):
        timed(timer, 1)
        clock.sleep(0.05)
    assert clock.starts == [clock.starts[0] + n * 100 * MS for n in range(30)]
