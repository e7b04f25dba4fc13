"""A soak's load, in the inference process: lap after lap, with the outputs checked in between."""

from __future__ import annotations

import gc
import math
import time
import zlib
from collections.abc import Iterator

from accelbench.backends import Session
from accelbench.host import own_memory
from accelbench.measure.check import worst_deviation
from accelbench.measure.loop import Call
from accelbench.measure.scratch import Scratch
from accelbench.measure.timer import Timer
from accelbench.measure.windows import CpuTimes, Plan
from accelbench.messages import Lap, Prepared, Sustain
from accelbench.report import Deviation
from accelbench.zoo.condense import as_checked

# A check makes calls of its own, which would add to a slowly paced load's energy.
_PACED_CALLS_PER_CHECK = 100
_LONGEST_UNCHECKED_S = 60.0


class Checker:
    """Judges the last call's outputs, then moves on to the next input, so stale ones show."""

    def __init__(self, session: Session, files: Scratch, prepared: Prepared) -> None:
        self._session, self._files, self._prepared = session, files, prepared
        self._feed = 0
        self._passed: dict[int, int] = {}
        self.checks = 0
        self.wrong: list[Deviation] = []

    def check(self) -> Call:
        outputs = self._session.outputs()
        digest = 0
        for tensor in outputs.values():
            digest = zlib.crc32(tensor.tobytes(), digest)
        self.checks += 1
        # Most runtimes repeat themselves bit for bit, so the right outputs can stay on the disk.
        if self._passed.get(self._feed) != digest:
            expected = self._files.references()
            outputs = as_checked(self._prepared.model, outputs)
            actual = [outputs if call == self._feed else one for call, one in enumerate(expected)]
            deviation = worst_deviation(
                expected, actual, self._files.orders, self._prepared.precision
            )
            if deviation.passed:
                self._passed[self._feed] = digest
            else:
                self.wrong.append(deviation)
        self._feed = (self._feed + 1) % len(self._files.orders)
        return self._session.bind(self._files.feed(self._feed))


def laps(
    task: Sustain, session: Session, files: Scratch, call: Call, call_s: float
) -> Iterator[Lap]:
    plan = Plan(task.batch, task.lap_ns / 1e9, 1, 0, 0, task.rate_hz)
    timer = Timer(call, plan.capacity(call_s), task.rate_hz)
    checker = Checker(session, files, task.prepared)
    for _ in files.orders if task.checked else ():
        timer.call = checker.check()
    gc.collect()
    gc.freeze()
    gc.disable()
    own_memory.reset_peak()
    left_ns, number, unchecked_calls, checked_at = task.turn_ns, 0, 0, time.monotonic()
    before = CpuTimes.now()
    while left_ns > 0:
        # Equal laps, so that the last is no sliver.
        window = timer.time(math.ceil(left_ns / math.ceil(left_ns / task.lap_ns)), 1)
        left_ns -= window.end_ns - window.start_ns
        unchecked_calls += window.iterations
        if task.checked and (
            task.rate_hz is None
            or left_ns <= 0
            or unchecked_calls >= _PACED_CALLS_PER_CHECK
            or time.monotonic() - checked_at >= _LONGEST_UNCHECKED_S
        ):
            timer.call = checker.check()
            unchecked_calls, checked_at = 0, time.monotonic()
        if left_ns <= 0:
            timer.wait_out()  # So that the meter has seen the last period.
        timer.count()
        histogram, lateness = timer.take()
        gc.collect()
        after = CpuTimes.now()
        yield Lap(
            number=number,
            window=window,
            histogram=histogram,
            lateness=lateness,
            rss_bytes=own_memory.resident_bytes() - timer.stamp_bytes,
            owned_bytes=own_memory.owned_bytes(),
            checks=checker.checks,
            wrong=checker.wrong,
            other_cpu_ns=after.others_since(before),
        )
        number, before, checker.checks, checker.wrong = number + 1, after, 0, []
