"""A soak's report (docs/soak.md). Fields added later need defaults.

Everything in a `Soak` but its `evidence` is a pure function of that evidence.
"""

from __future__ import annotations

from typing import Literal

from msgspec import field

from accelbench.report import Advice, Latency, NullReasons, Paced, Record, Report, Scope
from accelbench.soak_evidence import SoakEvidence

Outcome = Literal["passed", "failed", "inconclusive", "unfinished"]
Sign = Literal["cooling_state", "throttle_flag", "trip_point", "clock_fall", "throughput_fall"]
FindingCode = Literal[
    "overheat", "wrong_output", "given_up", "crash", "throttled", "slowdown", "drift", "leak"
]
Column = list[float | None]


class SoakPower(Record, frozen=True, kw_only=True):
    mean_w: float
    joules_per_item: float
    scope: Scope
    source: str
    metered_percent: float
    uncertainty_percent: float | None = None  # Of both figures.


class Temperature(Record, frozen=True, kw_only=True):
    """Of the sensor that read highest."""

    channel: str
    min_c: float
    max_c: float
    covered_percent: float  # Of the time under load.


class Memory(Record, frozen=True, kw_only=True):
    """RSS and VRAM as read between laps: a peak within a lap is not seen."""

    first_mb: float
    last_mb: float
    max_mb: float


class Estimate(Record, frozen=True, kw_only=True):
    """A trend, and the range that the noise around it leaves open."""

    value: float
    low: float
    high: float


class Throttling(Record, frozen=True, kw_only=True):
    """Times are the whole soak's, under load. It began between `began_s` and `by_s`."""

    began_s: float
    by_s: float
    signs: list[Sign]
    time_percent: float  # Of the model's time, in intervals with a sign.
    detail: str


class Timeline(Record, frozen=True, kw_only=True):
    """Rounded, with one entry for each interval."""

    load_s: list[float] = field(default_factory=list)  # The whole soak's, at the interval's start.
    seconds: list[float] = field(default_factory=list)
    qps: Column = field(default_factory=list)
    p50_ms: Column = field(default_factory=list)
    p99_ms: Column = field(default_factory=list)
    mean_w: Column = field(default_factory=list)
    temperature_c: Column = field(default_factory=list)
    chamber_c: Column = field(default_factory=list)
    cpu_mhz: Column = field(default_factory=list)
    memory_mb: Column = field(default_factory=list)


class SoakModel(Record, frozen=True, kw_only=True):
    """The figures of one strand."""

    name: str
    batch: int
    load_s: float = 0.0
    calls: int = 0
    checks: int = 0
    wrong: int = 0
    qps: float | None = None
    latency_ms: Latency | None = None
    undersampled: list[str] = field(default_factory=list)
    paced: Paced | None = None
    burst_qps: float | None = None
    sustained_qps: float | None = None
    slowdown_percent: float | None = None  # By service time, which a given rate does not hide.
    throttling: Throttling | None = None
    drift_percent: Estimate | None = None
    memory: Memory | None = None
    growth_mb_per_hour: Estimate | None = None
    power: SoakPower | None = None
    temperature: Temperature | None = None
    chamber: Temperature | None = None
    other_load_cores: float | None = None
    null_reasons: NullReasons = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline)


class Finding(Record, frozen=True, kw_only=True):
    code: FindingCode
    model: str | None  # Null, like `batch`, if it is about the whole soak.
    batch: int | None
    at_load_s: float | None  # Null for a trend, which has no one moment.
    detail: str
    remedy: str


class LimitCheck(Record, frozen=True, kw_only=True):
    name: str  # Its key in the plan's limits.
    model: str | None
    batch: int | None
    limit: float
    measured: float | None
    passed: bool | None
    null_reasons: NullReasons = field(default_factory=dict)


class Verdict(Record, frozen=True, kw_only=True):
    outcome: Outcome
    detail: str


class Soak(Record, frozen=True, kw_only=True):
    verdict: Verdict
    load_s: float
    crashes: int
    gaps: int
    gap_s: float | None
    findings: list[Finding]
    limits: list[LimitCheck]
    warnings: list[Advice]
    models: list[SoakModel]
    null_reasons: NullReasons = field(default_factory=dict)
    evidence: SoakEvidence


class SoakReport(Report, frozen=True, kw_only=True):
    """Its `results` are empty: a soak has no score."""

    soak: Soak
