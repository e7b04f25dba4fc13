"""One side's short turns, inside its inference process."""

from __future__ import annotations

import gc

from accelbench.measure.loaded import Loaded
from accelbench.report import Histogram

_MOST_CALLS = 20_000


class Slicer:
    def __init__(self, loaded: Loaded) -> None:
        self._timer = loaded.timer(_MOST_CALLS, None)
        gc.freeze()
        gc.disable()

    def time(self, least_ns: int, lead_in_s: float) -> Histogram:
        self._timer.run(lead_in_s, least_ns, 1, 0)
        self._timer.count()
        return self._timer.take()[0]
