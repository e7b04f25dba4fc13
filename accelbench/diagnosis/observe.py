"""One window of frames in slices, with what the scheduler did to the process during each."""

from __future__ import annotations

import gc
import math
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np

from accelbench.diagnosis import usage
from accelbench.diagnosis.frames import Frames
from accelbench.diagnosis_evidence import DiagnosePlan, Observation, Slice, StageName, StageTimes
from accelbench.measure import loop
from accelbench.measure.loaded import Loaded
from accelbench.measure.stamps import HistogramBuilder

_SLICE_S = 0.25  # The kernel counts other processes' time in hundredths of a second.
_MOST_SLICES = 480


def warm_up(frames: Frames, least_frames: int) -> loop.Warmth:
    def one_round() -> tuple[int, float]:
        whole = np.sum(list(frames.time(loop.ROUND_NS).values()), axis=0)
        return len(whole), float(np.median(whole))

    return loop.settle(one_round, least_frames)


def observe(
    loaded: Loaded, frames: Frames, warmth: loop.Warmth, plan: DiagnosePlan, least_frames: int
) -> Observation:
    least_s = plan.seconds
    expected_s = max(least_s, least_frames * warmth.typical_ns / 1e9)
    slice_ns = math.ceil(max(min(_SLICE_S, least_s), expected_s / _MOST_SLICES) * 1e9)
    counters, whole = usage.Counters(), HistogramBuilder()
    stages: dict[StageName, HistogramBuilder] = defaultdict(HistogramBuilder)
    slices: list[Slice] = []
    others = counters.others_seconds() if plan.name_processes else None
    gc.collect()
    gc.freeze()  # It stays on: a user's function pays for its own garbage.
    for function in frames.functions.values():
        function.cpu_ns = 0
    first = before = counters.read()
    while before.wall_ns - first.wall_ns < least_s * 1e9 or least_frames > 0:
        count = total_ns = 0
        while not count or time.monotonic_ns() < before.wall_ns + slice_ns:
            times = frames.time(max(0, before.wall_ns + slice_ns - time.monotonic_ns()))
            for stage, each_ns in times.items():
                stages[stage].add_latencies(each_ns)
            whole.add_latencies(frame_ns := np.sum(list(times.values()), axis=0))
            count, total_ns = count + len(frame_ns), total_ns + int(frame_ns.sum())
        after = counters.read()
        slices.append(
            Slice(
                start_ns=before.wall_ns,
                end_ns=after.wall_ns,
                frames=count,
                frame_ms=total_ns / count / 1e6,
                usage=after.since(before),
            )
        )
        before, least_frames = after, least_frames - count
    span_s = (before.wall_ns - first.wall_ns) / 1e9
    named = None if others is None else usage.busiest(others, counters.others_seconds(), span_s)
    cpu_ns = {stage: function.cpu_ns for stage, function in frames.functions.items()}
    return Observation(
        frames=whole.build(),
        stages={
            stage: StageTimes(
                histogram=built.build(), in_call=stage in frames.in_call, cpu_ns=cpu_ns.get(stage)
            )
            for stage, built in stages.items()
        },
        untimed=frames.untimed,
        slices=slices,
        usage=before.since(first),
        warmup_settled=warmth.settled,
        input_bytes=frames.input_bytes,
        output_bytes=_output_bytes(loaded),
        processes=named,
    )


def _output_bytes(loaded: Loaded) -> int | None:
    with suppress(Exception):  # A type that NumPy lacks: the timings stand.
        return sum(tensor.nbytes for tensor in loaded.first.outputs().values())
    return None
