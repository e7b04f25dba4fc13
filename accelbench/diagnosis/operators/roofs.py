"""Measure a device's compute and memory bandwidth, by running the calibration models."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from accelbench.backend_findings import Artifact
from accelbench.backends.base import Backend, SelfTimedSession, Work
from accelbench.declaration import Declared
from accelbench.diagnosis.operators import stopwatch
from accelbench.diagnosis.operators.planned import Calibration, Calibrations
from accelbench.measure import self_timed
from accelbench.measure.feeds import Tensors
from accelbench.operator_evidence import Bandwidth, Roofs
from accelbench.report import ModelInput

_TIMED_NS = 120_000_000  # For each model and size.
_LEAST_CALLS, _MOST_CALLS = 5, 2000
_FILLED_S = 3e-3  # A call that is shorter may not have filled a large device.
_BATCHES = (1, 4, 16, 64)
_STEP = 4  # Between working sets.
_SMALLEST_ROWS = 4
_FLOOR_LAPS = 4


def measure(backend: Backend, models: Calibrations, like: Work, step: Callable[[], None]) -> Roofs:
    """Raises what the backend raised, if none of the models for some roof runs."""
    bench = _Bench(backend, like, step)
    call_s = bench.seconds(models.one)
    macs_per_s = max(bench.those_that_run(models.products, bench.macs_per_s))
    more_s = (bench.seconds(models.many) - call_s) / (models.many.work - models.one.work)
    return Roofs(
        precision=models.precision,
        macs_per_s=macs_per_s,
        bandwidths=_bandwidths(bench, models, call_s),
        call_ms=1e3 * call_s,
        dispatch_ms=1e3 * more_s if more_s > 0 else None,
        null_reasons={} if more_s > 0 else {"dispatch_ms": "more operators took no longer"},
    )


def profiler_floor_ns(backend: Backend, models: Calibrations, like: Work, roofs: Roofs) -> float:
    """What the profiler reports of an operator that does next to nothing, beyond its true time."""
    work = _work(models.many, 1, like)
    profiler = backend.profiler(replace(work, model=backend.convert(work)))
    for _ in range(_FLOOR_LAPS):
        stopwatch.time_calls(profiler.call, _LEAST_CALLS, None)
        profiler.lap()
    times = [min(one.times_ns) for one in profiler.finish() if one.times_ns]
    if len(times) < models.many.work:  # They were compiled into one.
        return 0.0
    return max(0.0, statistics.median(times) - 1e6 * (roofs.dispatch_ms or 0))


def _bandwidths(bench: _Bench, models: Calibrations, call_s: float) -> list[Bandwidth]:
    def rate(model: Calibration, rows: int = 1) -> float:
        seconds = bench.seconds(model, rows)
        # The difference of two times that are alike would be noise.
        return rows * model.work / (seconds - min(call_s, seconds / 2))

    adding, most = models.adding, max(1, models.largest_bytes // models.adding.work)
    ladder = (_SMALLEST_ROWS * _STEP**power for power in range(8))
    sizes = [*(rows for rows in ladder if 2 * rows <= most), most]
    rates = [rate(adding, rows) for rows in sizes]
    if models.streaming:
        rates[-1] = max(rates[-1], rate(models.streaming))
    # What a large working set reaches, a smaller one could: it only did not fill the device.
    return [
        Bandwidth(working_set_bytes=rows * adding.work, bytes_per_s=max(rates[index:]))
        for index, rows in enumerate(sizes)
    ]


class _Bench:
    def __init__(self, backend: Backend, like: Work, step: Callable[[], None]) -> None:
        self._backend, self._like, self._step = backend, like, step
        self._converted: dict[str, Artifact] = {}

    def those_that_run(
        self, models: list[Calibration], rate: Callable[[Calibration], float]
    ) -> Iterator[float]:
        failures = []
        for model in models:
            try:
                yield rate(model)
            except Exception as error:  # Such as a precision in which it has no convolution.
                failures.append(error)
        if len(failures) == len(models):
            raise failures[0]

    def macs_per_s(self, model: Calibration) -> float:
        rates = []
        for batch in _BATCHES:
            seconds = self.seconds(model, batch)
            rates.append(batch * model.work / seconds)
            if seconds >= _FILLED_S:
                break
        return max(rates)

    def seconds(self, model: Calibration, batch: int = 1) -> float:
        self._step()
        work = _work(model, batch, self._like)
        if model.path not in self._converted:
            self._converted[model.path] = self._backend.convert(work)
        with closing(self._backend.load(replace(work, model=self._converted[model.path]))) as own:
            call = own.bind(work.feed())
            call()
            if isinstance(own, SelfTimedSession):
                return min(self_timed.one_round(own)[1] for _ in range(3)) / 1e9
            return self._best_ns(call) / 1e9

    def _best_ns(self, call: Callable[[], object]) -> float:
        """A roof is what the device can do when it is left alone."""
        typical_ns = max(1, min(stopwatch.time_calls(call, 2, None)))
        calls = min(max(_LEAST_CALLS, _TIMED_NS // typical_ns), _MOST_CALLS)
        # Other threads, or another device, go on working while this thread waits.
        choice = self._backend.choice
        is_alone = choice.threads == 1 and self._backend.kind.device(choice).hardware == "cpu"
        return min(stopwatch.time_calls(call, calls, typical_ns if is_alone else None))


def _work(model: Calibration, batch: int, like: Work) -> Work:
    def feed() -> Tensors:
        shapes = model.inputs.items()
        return {name: np.full((batch, *own[1:]), 0.5, model.dtype) for name, own in shapes}

    path = Path(model.path)
    (scratch := path.with_suffix("")).mkdir(exist_ok=True)
    return Work(
        model=Artifact(
            path=model.path,
            files=[model.path],
            sha256=model.sha256,
            size_bytes=path.stat().st_size,
        ),
        precision=model.precision,
        feed=feed,
        scratch=scratch,
        tell=like.tell,
        batch=batch,
        inputs=[
            ModelInput(name=name, dtype=model.dtype, shape=shape, batch_axis=0, values="0.5")
            for name, shape in model.inputs.items()
        ],
        outputs=[Declared(name="y", dtype=model.dtype, shape=["batch", *model.output[1:]])],
    )
