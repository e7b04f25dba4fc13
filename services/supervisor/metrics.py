"""The daemon's state as Prometheus metrics (docs/metrics.md). Their names and labels are public.

Each page is made afresh, and a family with nothing measured is left out.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from accelbench import __version__
from accelbench.protocol import ENDED
from accelbench.soak_evidence import GapKind

from .jobs import Jobs
from .observations import EDGES_NS, Observations, Stretch, Subject, Totals
from .thermometers import Heat, Thermometers

_PREFIX = "accelbench_"
_RESTARTED = ("prepare", "inference", "monitor", "aggregator")
_EDGES = [*(f"{edge / 1e9:g}" for edge in EDGES_NS), "+Inf"]
_SUBJECT = Subject._fields
# By the values of the labels: one, or a tuple of them.
_Samples = Iterable[tuple[str | tuple[object, ...], float | None]]


class Metrics:
    def __init__(
        self, device_name: str, jobs: Jobs, seen: Observations, thermometers: Thermometers
    ) -> None:
        self._device_name, self._jobs, self._seen = device_name, jobs, seen
        self._thermometers = thermometers
        self._started = time.time()

    async def page(self) -> bytes:
        heat, seen = await self._thermometers.read(), self._seen
        # Nothing is awaited from here on, so the page shows one moment.
        families = [*self._daemon(), *_temperatures(heat), *_totals(seen.totals), *_events(seen)]
        if latest := seen.latest:
            families += _latest(latest)
        return render(families)

    def _daemon(self) -> Iterator[Metric]:
        about = [((__version__, self._device_name), 1)]
        yield _gauge("daemon_info", "The version and the device.", ("version", "device"), about)
        yield GaugeMetricFamily(
            "process_start_time_seconds", "When the daemon started, in Unix time.", self._started
        )
        queued, running = (len(self._jobs.in_state(state)) for state in ("queued", "running"))
        yield _gauge("jobs_queued", "Jobs that wait for their turn.", (), [((), queued)])
        yield _gauge("jobs_running", "1 while a job runs.", (), [((), running)])


def render(families: Iterable[Metric]) -> bytes:
    class Page(Collector):
        def collect(self) -> Iterable[Metric]:
            return [family for family in families if family.samples]

    registry = CollectorRegistry()
    registry.register(Page())
    return generate_latest(registry)


def _temperatures(heat: Heat) -> Iterator[Metric]:
    yield _gauge(
        "temperature_celsius", "The present temperature.", ("sensor",), heat.celsius.items()
    )
    yield _gauge(
        "chamber_temperature_celsius",
        "The air's temperature in a soak.",
        (),
        [((), heat.chamber_c)],
    )


def _totals(totals: Mapping[Subject, Totals]) -> Iterator[Metric]:
    latency = HistogramMetricFamily(
        f"{_PREFIX}latency_seconds", "The time of each measured call.", labels=_SUBJECT
    )
    for subject, one in totals.items():
        buckets = list(zip(_EDGES, itertools.accumulate(one.calls), strict=True))
        latency.add_metric(list(map(str, subject)), buckets, one.latency_ns / 1e9)
    yield latency
    missed = [(subject, one.missed) for subject, one in totals.items()]
    yield _counter("missed_deadlines", "Paced calls that overran their period.", _SUBJECT, missed)
    wrong = [(subject, one.wrong) for subject, one in totals.items()]
    yield _counter("wrong_outputs", "Checks of the outputs that failed.", _SUBJECT, wrong)


def _events(seen: Observations) -> Iterator[Metric]:
    endings = [(state, seen.endings[state]) for state in ENDED]
    yield _counter("jobs_ended", "Jobs that have ended.", ("state",), endings)
    restarts = [(name, seen.restarts[name]) for name in _RESTARTED]
    yield _counter("restarts", "Failed processes that were replaced.", ("process",), restarts)
    gaps = [(kind, seen.gaps[kind]) for kind in get_args(GapKind) if seen.gaps is not None]
    yield _gauge("soak_gaps", "Breaks in the running soak's load, since it began.", ("kind",), gaps)
    yield _counter(
        "throttled_seconds",
        "The length of the laps and measurements in which a sensor showed throttling.",
        ("sensor",),
        seen.throttled_s.items(),
    )


def _latest(latest: Stretch) -> Iterator[Metric]:
    def gauge(name: str, what: str, labels: Sequence[str], samples: _Samples) -> Metric:
        return _gauge(name, f"{what}, in the latest lap or measurement.", labels, samples)

    subject, sensor = latest.subject, ("sensor",)
    yield gauge("items_per_second", "Throughput", _SUBJECT, [(subject, latest.items_per_s)])
    yield gauge("memory_bytes", "RSS and VRAM", _SUBJECT, [(subject, latest.memory_bytes)])
    yield gauge("power_watts", "Mean power", ("source", "scope"), latest.watts.items())
    yield gauge("throttle_state", "Above 0 if throttled", sensor, latest.throttle_states.items())
    yield gauge(
        "under_voltage", "Above 0 if the supply sagged", sensor, latest.under_voltage.items()
    )
    hertz = [(name, mhz * 1e6) for name, mhz in latest.clocks_mhz.items()]
    yield gauge("clock_hertz", "The mean clock", sensor, hertz)


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: _Samples) -> Metric:
    return _filled(GaugeMetricFamily(_PREFIX + name, meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: Sequence[str], samples: _Samples) -> Metric:
    return _filled(CounterMetricFamily(_PREFIX + name, meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for key, value in samples:
        if value is not None:
            family.add_metric([key] if isinstance(key, str) else list(map(str, key)), value)
    return family
