"""How long a job still has to go."""

from __future__ import annotations

from collections.abc import Iterable

from accelbench.job import ModelRequest
from accelbench.messages import Pace

_CHECK_CALLS = 4


class Forecast:
    """The windows are known in advance. The time around them is learnt as the job runs."""

    def __init__(self) -> None:
        self.pace = Pace()
        self._overhead_s = 1.3
        self._item_s: dict[str, float] = {}

    def seconds(self, request: ModelRequest, batches: Iterable[int]) -> float:
        return sum(self._overhead_s + self._load_s(request, batch) for batch in batches)

    def learn(self, request: ModelRequest, batch: int, call_s: float, took_s: float) -> None:
        self._item_s[request.path or request.name] = call_s / batch
        overhead_s = max(0.0, took_s - self._load_s(request, batch))
        self._overhead_s = (self._overhead_s + overhead_s) / 2

    def _load_s(self, request: ModelRequest, batch: int) -> float:
        call_s = self._item_s.get(request.path or request.name, 0.0) * batch
        between_s = max(call_s, 1 / request.rate_hz) if request.rate_hz else call_s
        window_s = max(request.min_seconds, request.min_calls * between_s, self.pace.min_window_s)
        return window_s + 2 * self.pace.guard_s + (request.warmup + _CHECK_CALLS) * call_s
