"""A frame is every stage once: what an application does for one picture. Here they are timed."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accelbench.backends.base import SelfTimedSession, Stretch
from accelbench.diagnosis.functions import UsersFunction
from accelbench.diagnosis_evidence import Function, StageName
from accelbench.measure import loop, self_timed
from accelbench.measure.feeds import Tensors
from accelbench.measure.loaded import Loaded
from accelbench.measure.stamps import Stamps

_MOST_FRAMES = 20_000  # At a time.
_TIMES_ITSELF = "the backend times its own loop, in which the call is one piece"


class _Step(NamedTuple):
    stage: StageName | None  # None is work of ours, which counts in no stage.
    call: loop.Call


class Frames:
    def __init__(self, loaded: Loaded, pre: Function | None, post: Function | None) -> None:
        session, feed = loaded.first, loaded.files.feed(0)
        self._self_timed = session if isinstance(session, SelfTimedSession) else None
        self.functions: dict[StageName, UsersFunction] = {}
        self.untimed: dict[StageName, str] = {}
        self.in_call: set[StageName] = {"submit_and_wait"}
        self._steps: list[_Step] = []
        self._stamped_ns: list[int] = []

        if first := self._add_function("pre_processing", pre, "--preprocess", lambda: feed):
            feed = first.as_feed()
        call = session.bind(feed)
        call()
        self.input_bytes = sum(tensor.nbytes for tensor in feed.values())
        self._add_call(loaded, call)
        self._add_function("post_processing", post, "--postprocess", session.outputs)
        self._stamps = Stamps(_MOST_FRAMES * len(self._steps)).view

    def time(self, least_ns: int) -> dict[StageName, NDArray[np.int64]]:
        """Each stage's time in each frame. There is at least one, and may be too few for long."""
        if self._self_timed and not self.functions:
            return {"submit_and_wait": self._stamped(least_ns, _MOST_FRAMES)}
        self._stamped_ns.clear()
        count = _time_steps([step.call for step in self._steps], self._stamps, least_ns)
        rows = np.diff(np.asarray(self._stamps[: count + 1])).reshape(-1, len(self._steps))
        times = {step.stage: rows[:, at] for at, step in enumerate(self._steps) if step.stage}
        if self._self_timed:
            times["submit_and_wait"] = np.array(self._stamped_ns, np.int64)
        return times

    def _add_function(
        self, stage: StageName, function: Function | None, flag: str, given: Callable[[], Tensors]
    ) -> UsersFunction | None:
        if function is None:
            self.untimed[stage] = f"no {flag} function was given"
            return None
        own = self.functions[stage] = UsersFunction(function, flag, given())
        self._steps += [_Step(None, own.refill), _Step(stage, own)]
        return own

    def _add_call(self, loaded: Loaded, call: loop.Call) -> None:
        stages = loaded.first.stages()
        parts: dict[StageName, loop.Call | None] = {
            "input_preparation": stages.prepare if stages.run else None,
            "submit_and_wait": stages.run or call,
            "output_readback": stages.read_back if stages.run else None,
        }
        if self._self_timed:
            parts = dict.fromkeys(parts)
            parts["submit_and_wait"] = lambda: self._stamped_ns.append(self._stamped(0, 1)[0])
        for stage, part in parts.items():
            if part is None:
                self.untimed[stage] = _TIMES_ITSELF if self._self_timed else stages.why_not
                continue
            self._steps.append(_Step(stage, part))
            if stages.in_call:
                self.in_call.add(stage)

    def _stamped(self, least_ns: int, most_calls: int) -> NDArray[np.int64]:
        assert self._self_timed is not None
        stretch = Stretch(
            lead_in_s=0,
            least_s=least_ns / 1e9,
            least_calls=1,
            most_calls=most_calls,
            lead_out_s=0,
            period_s=None,
        )
        stamped = self_timed.checked_stamps(self._self_timed, stretch)
        return stamped.ended_ns - stamped.began_ns


def _time_steps(calls: list[loop.Call], stamps: memoryview, least_ns: int) -> int:
    """Whole frames, with one reading of the clock after each step. Returns the readings made."""
    clock = time.monotonic_ns
    index, last = 0, len(stamps) - len(calls)
    stamps[0] = now = clock()
    deadline = now + least_ns
    while index < last:
        for call in calls:
            call()
            index += 1
            stamps[index] = now = clock()
        if now >= deadline:
            break
    return index
