"""Sensors with a known truth, under a load that steps as a run's does, through the real ledger."""

import math
import random
from typing import NamedTuple

import numpy as np

from accelbench.measure import align, energy, uncertainty
from accelbench.measure.ledger import Ledger
from accelbench.messages import BeginModel, Readings, Samples
from accelbench.report import Channel, Window

_TICK_S = 0.005
_LONGEST_S = 150
_BARE_WINDOW_S = 2.0


class Kind(NamedTuple):
    """`polled_s` is how often it is read; without it, it prints each refresh once."""

    refresh_s: float
    averaging_s: float = 0.0
    lag_s: float = 0.0
    polled_s: float | None = None
    jitter_s: float = 0.0
    dropped: float = 0.0
    noise: float = 0.005
    joules_per_count: float | None = None
    declared: bool = False

    def channel(self):
        is_counter = self.joules_per_count is not None
        known = {"lag_s": self.lag_s, "averaging_s": self.averaging_s} if self.declared else {}
        return Channel(name="meter", unit="J" if is_counter else "W", scope="board", **known)


_ALL = {"averaging_s": 1.0, "lag_s": 0.5, "jitter_s": 0.1, "dropped": 0.05}
KINDS = {
    "1 s averaging": Kind(0.1, averaging_s=1.0),
    "1 Hz refresh": Kind(1.0, polled_s=0.1),
    "500 ms lag": Kind(0.1, lag_s=0.5),
    "jitter of 30%": Kind(0.2, jitter_s=0.06),
    "a tenth dropped": Kind(0.1, dropped=0.1),
    "counter of whole joules": Kind(0.001, polled_s=0.1, joules_per_count=1.0),
    "counter that steps at 1 Hz": Kind(1.0, polled_s=0.1, joules_per_count=0.001),
    "all at once, printed": Kind(1.0, **_ALL),
    "all at once, polled": Kind(1.0, polled_s=0.25, **_ALL),
    "all at once, declared": Kind(1.0, declared=True, **_ALL),
    "all at once, a counter": Kind(
        1.0, polled_s=0.1, joules_per_count=0.01, **_ALL | {"jitter_s": 0.01}
    ),
}


class Outcome(NamedTuple):
    """As shares of the true energy. The first two are None where the figure was null."""

    error: float | None
    uncertainty: float | None
    bare_error: float


class Board:
    """Its power wanders by about 1% around each level, as a real load's does."""

    def __init__(self, kind, seed):
        self.kind, self.now_s = kind, 10.0
        self._draw = draw = random.Random(seed)
        self._idle_w = draw.uniform(2, 4)
        self._ticks = np.arange(0, _LONGEST_S, _TICK_S)
        knots = np.arange(0, _LONGEST_S + 1, 0.5)
        self._wander = 1 + np.interp(self._ticks, knots, [draw.gauss(0, 0.012) for _ in knots])
        self._level = np.full(len(self._ticks), self._idle_w)
        self._joules = self._total()
        self._phase_s, self._due_s = draw.uniform(0, kind.refresh_s), self.now_s
        self._noise = {}
        self.ledger = Ledger()
        channel = kind.channel()
        self.ledger.begin(BeginModel(channels=[channel], power=channel, no_power_reason=""))

    def joules(self, start_s, end_s):
        return float(np.diff(np.interp([start_s, end_s], self._ticks, self._joules))[0])

    def spend(self, seconds, times_idle=1.0):
        """Returns when it began. Whatever the sensor gave meanwhile goes to the ledger."""
        start_s, self.now_s = self.now_s, self.now_s + seconds
        self._level[round(start_s / _TICK_S) :] = self._idle_w * times_idle
        self._joules = self._total()
        kind, t_s, values = self.kind, [], []
        step_s = kind.polled_s or kind.refresh_s
        is_uneven = kind.polled_s and not kind.joules_per_count  # As the monitor reads watts.
        while (due_s := self._due_s) < self.now_s:
            self._due_s += step_s * (self._draw.uniform(0.5, 1.5) if is_uneven else 1)
            late_s = self._draw.uniform(0, min(kind.jitter_s, 0.4 * step_s))
            if self._draw.random() >= kind.dropped:
                t_s.append(due_s + late_s)
                values.append(self._reading(self._last_refresh(due_s) if kind.polled_s else due_s))
        t_ns = [round(t * 1e9) for t in t_s]
        self.ledger.add(
            Samples(readings=[Readings(channel="meter", t_ns=t_ns, values=values, faults=[])])
        )
        return start_s

    def start_process(self, times_idle):
        """The pause between two processes, the model's loading, and the warm-up."""
        self.spend(self._draw.uniform(0.5, 1.5), 1.2)
        self.spend(self._draw.uniform(0.2, 0.6), (1 + times_idle) / 2)
        self.spend(0.25, times_idle)

    def _total(self):
        return np.concatenate([[0], np.cumsum(self._level * self._wander)[:-1] * _TICK_S])

    def _last_refresh(self, t_s):
        period_s = self.kind.refresh_s
        return math.floor((t_s - self._phase_s) / period_s) * period_s + self._phase_s

    def _reading(self, refreshed_s):
        kind, end_s = self.kind, refreshed_s - self.kind.lag_s
        if count := kind.joules_per_count:
            return self.joules(0, end_s - kind.averaging_s / 2) // count * count
        span_s = max(kind.averaging_s, _TICK_S)
        noise = self._noise.setdefault(refreshed_s, self._draw.gauss(1, kind.noise))
        return round(self.joules(end_s - span_s, end_s) / span_s * noise, 3)


def outcome(kind, seed):
    """Idle, then a measurement by the rules, then one over a bare window."""
    board, times_idle = Board(kind, seed), random.Random(-seed).uniform(2, 4)
    board.spend(1.0, 1.3)
    while not board.ledger.knows_pace():
        board.spend(0.5)
    pace = board.ledger.pace()
    board.spend(pace.guard_s + max(pace.min_window_s, 1.0))
    pace = board.ledger.pace()

    board.start_process(times_idle)
    board.spend(pace.guard_s, times_idle)
    start_s = board.spend(max(2.0, pace.min_window_s) + 0.01, times_idle)
    windows = [Window(start_ns=round(start_s * 1e9), end_ns=round(board.now_s * 1e9), iterations=1)]
    truth = board.joules(start_s, board.now_s)
    board.spend(pace.guard_s, times_idle)
    board.spend(2.0, 1.2)
    try:
        trace = board.ledger.trace(windows, pace)
        error = energy.total_joules(trace, windows) / truth - 1
        stated = uncertainty.joules(trace, windows) / truth
    except align.NoPower:
        error = stated = None

    board.start_process(times_idle)
    start_s = board.spend(_BARE_WINDOW_S, times_idle)
    bare = _plain_joules(board, start_s) / board.joules(start_s, board.now_s) - 1
    return Outcome(error, stated, bare)


def _plain_joules(board, start_s):
    """The mean of the readings inside the window, or a counter's rise across it."""
    timeline = board.ledger.timelines["meter"]
    pairs = list(zip(timeline.t_ns, timeline.values, strict=True))
    inside = [value for t_ns, value in pairs if t_ns >= start_s * 1e9] or [pairs[-1][1]]
    if board.kind.joules_per_count:
        return inside[-1] - pairs[-len(inside) - 1][1]
    return sum(inside) / len(inside) * _BARE_WINDOW_S
