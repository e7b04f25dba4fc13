"""One side's short turns, inside its inference process."""

from __future__ import annotations

import gc

from accelbench.measure.loaded import Loaded
from accelbench.report import Histogram

# The other side has had the caches, so a turn begins with untimed calls: at least one, unless a
# call is so long that it hardly matters.
_LEAD_IN_S, _NO_LEAD_IN_OVER_S = 0.002, 0.5
_MOST_CALLS = 20_000


class Slicer:
    def __init__(self, loaded: Loaded, call_s: float) -> None:
        self._timer = loaded.timer(_MOST_CALLS, None)
        self._lead_in_s = _LEAD_IN_S if call_s < _NO_LEAD_IN_OVER_S else 0.0
        gc.freeze()
        gc.disable()

    def time(self, least_ns: int) -> Histogram:
        self._timer.run(self._lead_in_s, least_ns, 1, 0)
        self._timer.count()
        return self._timer.take()[0]
