"""What a soak observes. It is stored as it goes, so fields added later need defaults."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, field

from accelbench.report import (
    Backend,
    Channel,
    Deviation,
    Disclosure,
    Histogram,
    Lateness,
    Model,
    NullReasons,
    Positive,
    Reason,
    Record,
)

CHAMBER_CHANNEL = "chamber"  # In degrees, but the air's and not the device's.
BUCKET_WIDTH = 10  # 1% buckets, so a percentile is within 0.5%.

Tally = tuple[float, float, float, int]  # Of one sensor: least, mean, most, and how many readings.
# `crash` is the inference process's own failure. The others come from outside: someone's signal to
# that process, the supervisor stopping or dying, and the machine starting again.
GapKind = Literal["crash", "killed", "restart", "reboot"]
Count = Annotated[int, Meta(ge=0)]


class Interval(Record, frozen=True, kw_only=True):
    """A stretch of one model's time under load: one lap of a few seconds, or many added up."""

    start_ns: Count  # How long the whole soak, with all its models, had been under load before it.
    load_ns: Annotated[int, Meta(gt=0)]
    wall_time: str  # Of its first lap's end; only a label.
    histogram: Histogram
    lateness: Lateness | None = None
    joules: float = 0.0
    doubt_joules: float = 0.0  # Each lap's uncertainty, added in full.
    metered_ns: Count = 0  # The time that `joules` covers.
    no_power_reason: str | None = None  # The latest, if some of it was not metered.
    sensors: dict[str, Tally] = field(default_factory=dict)  # All but counters and memory.
    # The process's RSS and VRAM at the end of each lap. Null if the runtime is in none of ours.
    memory_mb: Tally | None
    # The change in its own memory from lap to lap within one process, once that has settled,
    # and the time that this covers. A new process hides no leak and makes none.
    growth_mb: float = 0.0
    growth_ns: Count = 0
    checks: Count = 0
    wrong: Count = 0
    first_wrong: Deviation | None = None
    other_cpu_ns: int | None = None
    chamber_fault: str | None = None  # The latest.


class Gap(Record, frozen=True, kw_only=True):
    """A break in the load that was not planned."""

    kind: GapKind
    detail: str
    model: str | None  # The one whose process ended.
    at_load_s: float
    wall_time: str
    seconds: float | None = None
    null_reasons: NullReasons = field(default_factory=dict)


class SoakLimits(Record, frozen=True, kw_only=True):
    """Null sets no limit."""

    max_p99_ms: float | None = None  # From the scheduled start, if paced.
    max_temperature_c: float | None = None
    max_drift_percent: float | None = None
    max_leak_mb_per_hour: float | None = None
    max_slowdown_percent: float | None = None  # Of sustained throughput against the burst.
    max_missed_percent: float | None = None
    max_crashes: int | None = 0
    ceiling_c: float | None = None  # Stops the load.


class SoakPlan(Record, frozen=True, kw_only=True):
    duration_s: Positive  # Under load, shared equally between the models.
    turn_s: Positive
    limits: SoakLimits


class Strand(Record, frozen=True, kw_only=True):
    """One model at one batch size, over all its turns."""

    model: Model
    backend: Backend
    batch: Annotated[int, Meta(ge=1)]
    rate_hz: Positive | None = None
    settings: dict[str, str] = field(default_factory=dict)
    disclosure: Disclosure | None = None  # Null until it has run.
    unchecked: str | None = None  # Why there are no right answers to compare its outputs with.
    given_up: Reason | None = None  # Why it could not go on.
    power_source: Channel | None = None
    intervals: list[Interval] = field(default_factory=list)


class Overheat(Record, frozen=True, kw_only=True):
    """The reading that stopped the load."""

    channel: str
    temperature_c: float


class SoakEvidence(Record, frozen=True, kw_only=True):
    plan: SoakPlan
    running: bool
    channels: list[Channel]
    strands: list[Strand]
    gaps: list[Gap]
    overheat: Overheat | None = None

    def name_of(self, strand: Strand) -> str:
        """Its model's name, with its backend where the soak has several."""
        has_several = len({one.backend.label for one in self.strands}) > 1
        return strand.model.name + f" on {strand.backend.label}" * has_several
