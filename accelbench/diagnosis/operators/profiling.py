"""Profile warm calls, beside plain ones that show what the profiler itself costs."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from accelbench.backend_findings import Executed, Operand
from accelbench.backends.base import Backend, Profiler, Session, Work
from accelbench.diagnosis.operators import stopwatch
from accelbench.host.headroom import MB, Headroom

_ROUNDS, _LEAST_ROUNDS = 9, 3
_LAP_NS = 100_000_000
_PATIENCE_S = 6.0  # After which the least rounds will do.
_SPIN_DOWN_S = 0.03  # An idle session's threads spin for a while, on the other's cores.
# A profiler may keep a record of kilobytes for each operator of each call.
_MOST_EVENTS, _MOST_GROWTH = 40_000, 128 * MB
_WARM_CALLS, _MOST_LAP_CALLS = 2, 1000
_COPIES_TO_LOAD = 4


class Profile(NamedTuple):
    executed: list[Executed]  # With the times of the laps that count.
    calls: int
    plain_ns: float
    profiled_ns: float
    outputs: list[Operand]
    floor_ns: float = 0.0  # The least that the profiler adds to an operator's time, if known.


def take(backend: Backend, work: Work, nodes: int, step: Callable[[], None]) -> Profile:
    """The two sessions take turns, if both fit in memory."""
    profiled = _Profiled(backend.profiler(work), nodes)
    step()
    if Headroom().available() < _COPIES_TO_LOAD * work.model.size_bytes:
        _take_turns([profiled.lap], step)
        executed = profiled.finish()
        plain = _Plain(backend.load(work), work)
        with closing(plain.session):
            _take_turns([plain.lap], step)
    else:
        plain = _Plain(backend.load(work), work)
        with closing(plain.session):
            _take_turns([plain.lap, profiled.lap], step, pauses=(backend.choice.threads or 1) > 1)
        executed = profiled.finish()
    return Profile(
        executed,
        profiled.calls,
        stopwatch.quick(plain.laps_ns),
        stopwatch.quick(profiled.laps_ns),
        plain.outputs,
    )


def _take_turns(
    laps: Sequence[Callable[[], bool]], step: Callable[[], None], *, pauses: bool = False
) -> None:
    """Each lap says whether it can afford another."""
    deadline = time.monotonic() + _PATIENCE_S
    for done in range(1, _ROUNDS + 1):
        can_go_on = True
        for lap in laps if done % 2 else laps[::-1]:
            time.sleep(_SPIN_DOWN_S * pauses)
            can_go_on &= lap()
        step()
        if done >= _LEAST_ROUNDS and not (can_go_on and time.monotonic() < deadline):
            return


def _lead_in(calls: int, typical_ns: float) -> int:
    """Calls that bring the caches back. One of a second owes nothing to them."""
    return max(1, calls // 4) if typical_ns < 1e9 else 0


class _Plain:
    def __init__(self, session: Session, work: Work) -> None:
        self.session, self._call = session, session.bind(work.feed())
        self._typical_ns = min(stopwatch.time_calls(self._call, _WARM_CALLS, None))
        self.laps_ns: list[float] = []
        given = session.outputs().values()
        self.outputs = [Operand(dtype=one.dtype.name, shape=one.shape) for one in given]

    def lap(self) -> bool:
        calls = min(max(1, _LAP_NS // max(1, self._typical_ns)), _MOST_LAP_CALLS)
        stopwatch.time_calls(self._call, _lead_in(calls, self._typical_ns), None)
        times = stopwatch.time_calls(self._call, calls, self._typical_ns)
        self.laps_ns.append(stopwatch.quick(times))
        return True


class _Profiled:
    def __init__(self, profiler: Profiler, nodes: int) -> None:
        self._profiler: Profiler | None = profiler
        self._process = psutil.Process()
        first_ns = stopwatch.time_calls(profiler.call, _WARM_CALLS, None)
        before = self._rss()
        self._typical_ns = min(first_ns + stopwatch.time_calls(profiler.call, 1, None))
        profiler.lap()
        # A loop's body makes far more events than the graph has nodes, and only memory shows it.
        grown = max(1, self._rss() - before)
        affordable = min(_MOST_EVENTS // max(1, nodes), _MOST_GROWTH // grown)
        timely = _LAP_NS // max(1, self._typical_ns)
        self._lap_calls = max(1, min(timely, affordable * 4 // (5 * _ROUNDS)))
        self._laps, self._grown = 1, 0
        self._timed: dict[int, float] = {}  # By number, each lap that is no lead-in.

    @property
    def calls(self) -> int:
        return self._lap_calls * len(self._timed)

    @property
    def laps_ns(self) -> list[float]:
        return list(self._timed.values())

    def lap(self) -> bool:
        assert self._profiler
        before = self._rss()
        if lead_in := _lead_in(self._lap_calls, self._typical_ns):
            stopwatch.time_calls(self._profiler.call, lead_in, None)
            self._profiler.lap()
            self._laps += 1
        times = stopwatch.time_calls(self._profiler.call, self._lap_calls, self._typical_ns)
        self._profiler.lap()
        self._timed[self._laps] = stopwatch.quick(times)
        self._laps += 1
        self._grown += self._rss() - before
        return self._grown < _MOST_GROWTH

    def finish(self) -> list[Executed]:
        """The model is freed too."""
        assert self._profiler
        executed, self._profiler = self._profiler.finish(), None
        return [
            replace(one, times_ns=one.times_ns and [one.times_ns[lap] for lap in self._timed])
            for one in executed
        ]

    def _rss(self) -> int:
        return int(self._process.memory_info().rss)
