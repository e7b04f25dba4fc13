"""Read several things once each, when any of them may hang."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from accelbench.sensors.base import SensorError

T = TypeVar("T")

_STALLED_AFTER_S = 0.05


def read_all(readers: Mapping[str, Callable[[], T]], patience_s: float) -> dict[str, T | Exception]:
    """One that stalls is left behind."""
    outcomes: dict[str, T | Exception] = dict.fromkeys(readers, TimeoutError("it stalled"))

    def attempt(name: str) -> None:
        try:
            outcomes[name] = readers[name]()
        except (OSError, SensorError) as error:
            outcomes[name] = error

    threads = [threading.Thread(target=attempt, args=(name,), daemon=True) for name in readers]
    for thread in threads:
        thread.start()
        thread.join(_STALLED_AFTER_S)
    deadline = time.monotonic() + patience_s
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return dict(outcomes)
