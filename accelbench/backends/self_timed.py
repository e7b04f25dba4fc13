"""What a session that times its own loop shares with the timer that doubts its stamps."""

from __future__ import annotations

from abc import abstractmethod

from accelbench.backends.base import CannotRunError, SelfTimedSession, Stamped, Stretch
from accelbench.measure.stamps import CHUNK


class ReservingSession(SelfTimedSession):
    """One with so many stamps that they would pass for the model's memory."""

    @abstractmethod
    def reserve(self, calls: int, *, is_paced: bool) -> int:
        """Make room for a stretch's stamps now, and return the bytes that it keeps resident."""


def impossible(problem: str) -> CannotRunError:
    return CannotRunError(f"the backend's stamps are impossible: {problem}", "crash")


def disorder(stamped: Stamped, stretch: Stretch) -> str | None:
    """What is wrong with them on any clock."""
    began, ended = stamped.began_ns, stamped.ended_ns
    if not 0 < len(began) == len(ended) <= stretch.most_calls:
        return f"there are {len(began)} starts and {len(ended)} ends"
    for first in range(0, len(began), CHUNK):
        starts, ends = began[first : first + CHUNK + 1], ended[first : first + CHUNK + 1]
        if (ends < starts).any() or (starts[1:] < ends[:-1]).any():
            return "they run backwards"
    if ended[-1] == began[0] and not stretch.period_s:
        return "no time passed"
    if stamped.timer_gaps_ns is not None and (stamped.timer_gaps_ns < 0).any():
        return "a timer's gap is negative"
    return None
