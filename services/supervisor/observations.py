"""Running totals of what jobs have measured, and the latest figures, for the metrics."""

from __future__ import annotations

import bisect
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from accelbench.errors import one_line
from accelbench.host.headroom import MB
from accelbench.measure import channels
from accelbench.measure.histogram import lower_edge_ns
from accelbench.report import Backend, Channel, Histogram, Measurement, Scope
from accelbench.soak_evidence import Interval, Strand

# From 10 us to 100 s, six to a decade.
EDGES_NS = [
    *(tenths * 10**power for power in range(3, 10) for tenths in (10, 15, 20, 30, 50, 70)),
    10**11,
]
MOST_SUBJECTS = 32  # Clients choose the names, so only this bounds the number of series.
LATEST_FOR_S = 15.0


class Subject(NamedTuple):
    model: str
    backend: str
    batch: int


@dataclass
class Totals:
    # Up to each edge and above the one before; the last is past them all.
    calls: list[int] = field(default_factory=lambda: [0] * (len(EDGES_NS) + 1))
    latency_ns: int = 0
    missed: int | None = None  # Of a paced load.
    wrong: int | None = None  # Of one whose outputs are checked.


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """One lap of a soak, or one measurement of a run. What was not measured is None, or absent."""

    subject: Subject
    seconds: float
    histogram: Histogram
    missed: int | None
    wrong: int | None
    items_per_s: float | None
    memory_bytes: float | None
    watts: dict[tuple[str, Scope], float]  # By source and scope.
    throttle_states: dict[str, float]  # The highest, by channel.
    under_voltage: dict[str, float]
    clocks_mhz: dict[str, float]
    current_for_s: float


class Observations:
    def __init__(self) -> None:
        self.totals: dict[Subject, Totals] = {}  # The most recently measured is last.
        self.throttled_s: dict[str, float] = {}
        self.restarts: Counter[str] = Counter()  # By process.
        self.endings: Counter[str] = Counter()  # By state.
        self.gaps: Counter[str] | None = None  # By kind, while a soak runs.
        self._latest: tuple[float, Stretch] | None = None

    @property
    def latest(self) -> Stretch | None:
        """None once the next is overdue, so that a hung model does not seem to keep its speed."""
        return self._latest[1] if self._latest and time.monotonic() < self._latest[0] else None

    def add(self, stretch: Stretch | None) -> None:
        """None says that the load failed, so the latest figures no longer describe it."""
        if stretch is None:
            self._latest = None
            return
        self._latest = time.monotonic() + stretch.current_for_s, stretch
        totals = self.totals[stretch.subject] = self.totals.pop(stretch.subject, Totals())
        if len(self.totals) > MOST_SUBJECTS:
            del self.totals[next(iter(self.totals))]
        histogram = stretch.histogram
        for bucket, count in zip(histogram.buckets, histogram.counts, strict=True):
            middle_ns = lower_edge_ns(bucket + histogram.width / 2)
            call_ns = min(max(middle_ns, histogram.min_ns), histogram.max_ns)
            totals.calls[bisect.bisect_left(EDGES_NS, call_ns)] += count
        totals.latency_ns += histogram.total_ns
        if stretch.missed is not None:
            totals.missed = (totals.missed or 0) + stretch.missed
        if stretch.wrong is not None:
            totals.wrong = (totals.wrong or 0) + stretch.wrong
        for name, state in stretch.throttle_states.items():
            self.throttled_s[name] = self.throttled_s.get(name, 0) + stretch.seconds * (state > 0)

    def job_stopped(self) -> None:
        self._latest = self.gaps = None


def of_lap(strand: Strand, lap: Interval, exact: Histogram, known: Sequence[Channel]) -> Stretch:
    """`exact` is the lap's histogram before it was coarsened for the store."""
    seconds, source, watts = lap.load_ns / 1e9, strand.power_source, {}
    if source and source.scope and lap.metered_ns and lap.joules > 0:
        watts[source.name, source.scope] = lap.joules / lap.metered_ns * 1e9
    readings = {name: (mean, most) for name, (_, mean, most, _) in lap.sensors.items()}
    return Stretch(
        subject=_subject(strand.model.name, strand.backend, strand.batch),
        seconds=seconds,
        histogram=exact,
        missed=lap.lateness.missed if lap.lateness else None,
        wrong=lap.wrong if lap.checks else None,
        items_per_s=strand.batch * sum(exact.counts) / seconds,
        memory_bytes=lap.memory_mb[1] * MB if lap.memory_mb else None,
        watts=watts,
        current_for_s=LATEST_FOR_S + seconds,  # A slow model's next lap takes as long.
        **_states(readings, known, strand.backend),
    )


def of_measurement(
    model: str, backend: Backend, run: Measurement, known: Sequence[Channel]
) -> Stretch | None:
    if run.evidence is None:
        return None
    readings = {
        name: (one.mean, one.max)
        for name, one in run.sensors.items()
        if one.mean is not None and one.max is not None
    }
    return Stretch(
        subject=_subject(model, backend, run.batch),
        seconds=sum(window.end_ns - window.start_ns for window in run.windows) / 1e9,
        histogram=run.evidence.timing.histogram,
        missed=run.paced.missed_deadlines if run.paced else None,
        wrong=int(not run.check.passed) if run.check else None,
        items_per_s=run.qps,
        memory_bytes=None if run.rss_mb is None else (run.rss_mb + (run.vram_mb or 0)) * MB,
        watts={(run.power.source, run.power.scope): run.power.mean_w} if run.power else {},
        current_for_s=LATEST_FOR_S,
        **_states(readings, known, backend),
    )


def _subject(model: str, backend: Backend, batch: int) -> Subject:
    return Subject(one_line(model, 200), one_line(backend.label, 200), batch)


def _states(
    readings: Mapping[str, tuple[float, float]], known: Sequence[Channel], backend: Backend
) -> dict[str, dict[str, float]]:
    """From each channel's mean and peak."""
    own = [
        (one, *readings[one.name])
        for one in known
        if one.name in readings and channels.concerns(one, backend.chip)
    ]
    return {
        "throttle_states": {c.name: most for c, _, most in own if channels.shows_throttling(c)},
        "under_voltage": {c.name: most for c, _, most in own if channels.shows_under_voltage(c)},
        "clocks_mhz": {c.name: mean for c, mean, _ in own if c.unit == "MHz"},
    }
