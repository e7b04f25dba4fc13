"""A model loaded in a runner."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from accelbench.backend_findings import Findings
from accelbench.backends import self_timed
from accelbench.backends.base import Stamped, Stretch
from accelbench.backends.runner import doubts
from accelbench.backends.runner.wire import Wire, rubbish
from accelbench.host import helpers
from accelbench.measure.feeds import Tensors
from accelbench.measure.stamps import Stamps

_STAMP_BYTES = 8
_BRIEF_CALLS = 4  # Even, or a loop that counts each call twice would hardly seem quicker.


def exactly(calls: int) -> Stretch:
    return Stretch(
        lead_in_s=0, least_s=0, least_calls=calls, most_calls=calls, lead_out_s=0, period_s=None
    )


class RunnerSession(self_timed.ReservingSession):
    def __init__(self, wire: Wire, output_names: Sequence[str], load_ns: int) -> None:
        self._wire, self._output_names, self.load_ns = wire, output_names, load_ns
        self._is_in_sight = wire.program.is_in_sight()
        self._room = np.empty(0, np.int64)
        self._their_stamp_bytes = self._bind_ns = 0
        self._witness = doubts.Witness(
            run=lambda: wire.ask("run"),
            ping=lambda: wire.ask("reserve", len(self._room)),
            brief_loop=self._brief_loop_ns,
        )

    def bind(self, feed: Tensors) -> Callable[[], object]:
        for name, tensor in feed.items():
            self._wire.send_input(name, tensor)
        began_ns = time.monotonic_ns()
        self._wire.ask("bind")
        self._bind_ns = time.monotonic_ns() - began_ns
        return self._call

    def outputs(self) -> Tensors:
        found = self._wire.outputs()
        names = [name for name, _ in found]
        if not any(names) and len(names) == len(self._output_names):
            names = list(self._output_names)
        if not (names and all(names)):
            unnamed = f"{names.count('')} of its {len(names)} outputs have no name"
            why = f"{unnamed}, and the model has {len(self._output_names)}"
            raise rubbish("outputs", why if names else "it has none")
        return {name: tensor for name, (_, tensor) in zip(names, found, strict=True)}

    def reserve(self, calls: int, *, is_paced: bool) -> int:
        """The runner's share is what its memory is seen to grow by, not what it was asked for."""
        count, pids = _stamps_for(calls, is_paced), helpers.own_pids()
        before = helpers.owned_bytes(pids)
        self._wire.ask("reserve", count)
        grown = self._their_stamp_bytes + helpers.owned_bytes(pids) - before
        self._their_stamp_bytes = max(0, min(grown, count * _STAMP_BYTES))
        ours = Stamps(count)
        self._room = np.asarray(ours.view)[:count]
        return ours.size_bytes + self._their_stamp_bytes

    def time(self, stretch: Stretch) -> Stamped:
        """The arrays are good until the next time."""
        is_paced = bool(stretch.period_s)
        if len(self._room) < _stamps_for(stretch.most_calls, is_paced):
            self.reserve(stretch.most_calls, is_paced=is_paced)
        stamped = self._loop(stretch, self._room)
        if problem := self._witness.objection(doubts.typical_ns(stamped)):
            raise self_timed.impossible(problem)
        return stamped

    def loop_once(self) -> None:
        self.reserve(1, is_paced=False)
        self._loop(exactly(1), self._room)

    def findings(self) -> Findings:
        return self._wire.facts.findings(is_in_sight=self._is_in_sight)

    def close(self) -> None:
        self._wire.close()

    def _call(self) -> None:
        took_ns = self._witness.run()
        # With the first `bind`, in which a runtime may compile for the shapes.
        self.first_call_ns = self.first_call_ns or self._bind_ns + took_ns

    def _loop(self, stretch: Stretch, room: NDArray[np.int64]) -> Stamped:
        is_paced, asked_ns = bool(stretch.period_s), time.monotonic_ns()
        stamps = self._wire.time(stretch, room[: _stamps_for(stretch.most_calls, is_paced)])
        done_ns = time.monotonic_ns()
        began, ended = (stamps[::2], stamps[1::2]) if is_paced else (stamps[:-1], stamps[1:])
        stamped = Stamped(began_ns=began, ended_ns=ended)
        if problem := self_timed.disorder(stamped, stretch) or doubts.breach(
            stamped, stretch, asked_ns, done_ns
        ):
            raise self_timed.impossible(problem)
        return stamped

    def _brief_loop_ns(self) -> float:
        """Its quickest call, with the last stamps left as they are."""
        calls = min(_BRIEF_CALLS, len(self._room) - 1)
        stamped = self._loop(exactly(calls), np.empty(calls + 1, np.int64))
        return float((stamped.ended_ns - stamped.began_ns).min())


def _stamps_for(calls: int, is_paced: bool) -> int:
    """Back to back, a call's end is the next one's start: no work can hide between them."""
    return 2 * calls if is_paced else calls + 1
