"""Notice that a source which was flickering with noise has begun to repeat one reading."""

from __future__ import annotations

import itertools
import statistics
from collections import deque

_REMEMBERED, _FEWEST_DISTINCT, _FEWEST_TURNS = 9, 7, 3
_FROZEN_AFTER_REFRESHES, _FROZEN_AFTER_NS = 5, 10**9


class FreezeWatch:
    """A coarse or noiseless source may hold still under a steady load, and is never accused."""

    def __init__(self) -> None:
        self._changes: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED)

    def is_frozen(self, t_ns: int, value: float) -> bool:
        if not self._changes or value != self._changes[-1][1]:
            self._changes.append((t_ns, value))
        held_ns = t_ns - self._changes[-1][0]
        if held_ns < _FROZEN_AFTER_NS or len(self._changes) < _REMEMBERED:
            return False
        times, values = zip(*self._changes, strict=True)
        gaps = [late - early for early, late in itertools.pairwise(times)]
        rises = [late > early for early, late in itertools.pairwise(values)]
        period_ns = statistics.median(gaps)
        return (
            held_ns >= _FROZEN_AFTER_REFRESHES * period_ns
            and max(gaps) <= 2.5 * period_ns
            and len(set(values)) >= _FEWEST_DISTINCT
            and sum(one != other for one, other in itertools.pairwise(rises)) >= _FEWEST_TURNS
        )
