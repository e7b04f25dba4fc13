"""The report format (docs/report.md). Fields added later need defaults, so old reports open.

A measurement has two halves: `evidence`, which was observed, and the figures around it, which
are pure functions of the evidence and are what `bench verify` computes again.
"""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

FORMAT = "accelbench-report/1"
RULES = 1

Scope = Literal["wall", "board", "module", "soc", "cpu", "accelerator"]
Weights = Literal["seeded", "published"]  # Of an official model.
# That can be asked for, or declared of an artifact. Each device says which of them it takes.
Precision = Literal["fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int4"]
Status = Literal["ok", "skipped", "wrong_output"]
SkipKind = Literal["oom", "unsupported", "shape", "timeout", "crash", "cancelled"]
EnergyMethod = Literal["counter", "integrated"]
Unit = Literal["W", "J", "C", "MHz", "MB", "state", "%", "cores", "MB/s"]
Positive = Annotated[float, Meta(gt=0)]
# For each null figure, by its key, why it was not measured.
NullReasons = dict[str, str]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    pass


class Window(Record, frozen=True, kw_only=True):
    start_ns: int
    end_ns: int
    iterations: int


class Histogram(Record, frozen=True, kw_only=True):
    """Call latencies. Bucket `i` holds those from 1.001**i up to 1.001**(i + width) nanoseconds."""

    buckets: list[Annotated[int, Meta(ge=0, le=50_000)]]
    counts: list[int]
    min_ns: int
    max_ns: int
    total_ns: int
    width: Annotated[int, Meta(ge=1, le=100)] = 1


class Lateness(Record, frozen=True, kw_only=True):
    """Paced calls, timed from when each was due."""

    rate_hz: Positive
    histogram: Histogram
    missed: int  # Calls that ended after the next was due.


class Series(Record, frozen=True, kw_only=True):
    """One sensor's readings. Unit `J` is a counter that only rises."""

    channel: str
    unit: Unit
    t_ns: list[int]
    values: list[float]


class PowerTrace(Record, frozen=True, kw_only=True):
    """The readings that cover some windows, already shifted back by the sensor's delay."""

    source: str
    scope: Scope
    method: EnergyMethod
    delay_ns: int
    per_window: list[Series]
    period_ns: int = 0  # How often the source has a new reading.
    # What the uncertainty rests on: how far the readings may still be out of place, how stale a
    # counter may be when it is read, and the step in which sampled watts come.
    doubt_ns: int = 0
    step_ns: int = 0
    resolution_w: float = 0.0


class Idle(Record, frozen=True, kw_only=True):
    window: Window
    trace: PowerTrace


class Deviation(Record, frozen=True, kw_only=True):
    """The output row that came closest to failing the check, or failed it worst."""

    output: str
    row: int
    error: float
    allowed: float
    mismatch: str | None = None  # A difference that has no size, such as the wrong shape.

    @property
    def passed(self) -> bool:
        return self.mismatch is None and self.error <= self.allowed

    @property
    def used(self) -> float | None:
        """The error as a share of what is allowed, where that has a meaning."""
        if self.mismatch is not None or (self.allowed <= 0 and self.error > 0):
            return None
        return self.error / self.allowed if self.error > 0 else 0.0


class Timing(Record, frozen=True, kw_only=True):
    """What one inference process observed of itself."""

    items: int
    histogram: Histogram
    peak_rss_bytes: int
    peak_was_tracked: bool  # False where the system keeps no resettable peak: a lower bound.
    stamp_bytes: int
    load_peak_bytes: int
    warmup_calls: int
    warmup_settled: bool
    # Over the windows and the untimed load around them; null where the system does not say.
    loaded_ns: int
    other_cpu_ns: int | None
    lateness: Lateness | None = None
    load_ns: int | None = None
    first_call_ns: int | None = None
    timer_gaps: Histogram | None = None  # Between the ticks of a page's 20 ms timer.
    memory_seen: bool = True  # False if the runtime is in a process that is not ours.


class CoolDown(Record, frozen=True, kw_only=True):
    """The wait before a measurement. All but its length is null if no temperature was read."""

    waited_s: float
    cooled: bool | None
    excess_c: float | None  # Of the sensor that was furthest above its start.
    channel: str | None


class Evidence(Record, frozen=True, kw_only=True):
    timing: Timing
    power: PowerTrace | None = None
    vram_bytes: int | None = None
    deviation: Deviation | None = None
    sensors: list[Series] = field(default_factory=list)  # Every channel but memory, thinned.
    faults: dict[str, str] = field(default_factory=dict)  # Why a channel missed some or all of it.
    cool_down: CoolDown | None = None


class Latency(Record, frozen=True, kw_only=True):
    p50: float
    p90: float
    p95: float
    p99: float
    mean: float
    min: float
    max: float


class Paced(Record, frozen=True, kw_only=True):
    rate_hz: float
    latency_ms: Latency  # From the scheduled start.
    missed_deadlines: int
    missed_percent: float


class Blocking(Record, frozen=True, kw_only=True):
    """How long a page's 20 ms timer waited between ticks."""

    p99_ms: float
    max_ms: float
    ticks: int


class Uncertainty(Record, frozen=True, kw_only=True):
    """Of the figure of the same name, either way, at about 95% confidence."""

    mean_w: float
    idle_w: float | None
    joules_per_item: float
    joules_per_item_above_idle: float | None


class Power(Record, frozen=True, kw_only=True):
    mean_w: float
    idle_w: float | None
    joules_per_item: float
    scope: Scope
    source: str
    method: EnergyMethod
    period_s: float = 0.0
    joules_per_item_above_idle: float | None = None
    uncertainty: Uncertainty | None = None


class Reading(Record, frozen=True, kw_only=True):
    """One channel over a measurement, as read: only the scored one is aligned."""

    unit: Unit | None  # A counter of joules is given in watts.
    mean: float | None = None
    max: float | None = None
    null_reasons: NullReasons = field(default_factory=dict)


class Check(Record, frozen=True, kw_only=True):
    passed: bool
    tolerance_used: float | None
    detail: str


class Reason(Record, frozen=True, kw_only=True):
    kind: SkipKind
    detail: str


class Measurement(Record, frozen=True, kw_only=True):
    """One batch size in one process. A skipped one has a reason and no figures."""

    batch: int
    status: Status
    reason: Reason | None = None
    windows: list[Window] = field(default_factory=list)
    latency_ms: Latency | None = None
    paced: Paced | None = None  # Null unless a rate was asked for.
    blocking: Blocking | None = None  # Null unless the backend is a browser.
    undersampled: list[str] = field(default_factory=list)
    qps: float | None = None
    prefill_tokens_per_s: float | None = None  # Null unless the model is a language model.
    rss_mb: float | None = None
    load_peak_mb: float | None = None
    vram_mb: float | None = None
    power: Power | None = None
    check: Check | None = None
    max_temperature_c: float | None = None
    cpu_mhz: float | None = None
    other_load_cores: float | None = None
    sensors: dict[str, Reading] = field(default_factory=dict)
    null_reasons: NullReasons = field(default_factory=dict)
    evidence: Evidence | None = None


class Figures(Record, frozen=True, kw_only=True):
    """The five values that a score compares with a reference."""

    qps: Positive
    p50_ms: Positive
    qps_per_w: Positive | None
    memory_mb: Positive
    tail_gap_ms: Annotated[float, Meta(ge=0)]


class Reference(Record, frozen=True, kw_only=True):
    figures: Figures
    origin: Literal["catalogue", "report"]
    description: str
    model_sha256: str | None = None  # Of a baseline, which may be another file.
    power_scope: Scope | None = None  # A baseline's watts compare only with the same scope.


class Score(Record, frozen=True, kw_only=True):
    total: float
    performance: float
    efficiency: float | None
    resource: float
    stability: float
    measured: Figures
    reference: Figures
    null_reasons: NullReasons = field(default_factory=dict)


class Spread(Record, frozen=True, kw_only=True):
    median: float
    min: float
    max: float


class Headline(Record, frozen=True, kw_only=True):
    """The operating point's figures over its fresh processes."""

    processes: int
    qps: Spread
    p50_ms: Spread
    p99_ms: Spread
    tail_gap_ms: Spread
    memory_mb: Spread | None
    mean_w: Spread | None
    joules_per_item: Spread | None
    qps_per_w: Spread | None
    power_scope: Scope | None
    # Each process's own total over the total of the medians; the same for any reference.
    relative_total: Spread
    # These two are null unless a rate was asked for.
    paced_p99_ms: Spread | None = None
    missed_percent: Spread | None = None
    blocking: Blocking | None = None  # The median P99, and the longest gap of all.
    null_reasons: NullReasons = field(default_factory=dict)


class ModelInput(Record, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: list[int]  # At batch 1, or at the model's fixed batch.
    batch_axis: int | None
    values: str


class Model(Record, frozen=True, kw_only=True):
    name: str
    sha256: str | None
    weights: Literal[Weights, "own"]
    inputs: list[ModelInput] = field(default_factory=list)
    fixed_batch: int | None = None
    # By input, a size that was given on an axis which only a guess then made the batch.
    guessed_batch: dict[str, int] = field(default_factory=dict)
    prefill_tokens: int | None = None  # In each item, for an official language model.
    null_reasons: NullReasons = field(default_factory=dict)


class Backend(Record, frozen=True, kw_only=True):
    name: str
    version: str | None
    device: str
    precision: str | None  # The narrowest that ran, in the weights or in the arithmetic.
    threads: int  # For each stream.
    streams: Annotated[int, Meta(ge=1)] = 1
    computed_in: str | None = None  # Only where the arithmetic was wider than `precision`.
    hardware: str | None = None  # What computed, only where that is not `device`.
    self_timed: bool = False  # It times its own loop, which has pauses between calls.
    null_reasons: NullReasons = field(default_factory=dict)

    @property
    def chip(self) -> str:
        """The device as sensors name it."""
        return self.hardware or self.device

    @property
    def label(self) -> str:
        return f"{self.name}:{self.device}" if self.device else self.name


class Conversion(Record, frozen=True, kw_only=True):
    tool: str
    version: str
    options: dict[str, str]
    source_sha256: str
    sha256: str
    seconds: float  # When it was made, which is before this run if it is `cached`.
    cached: bool = False
    note: str = ""


class GivenArtifact(Record, frozen=True, kw_only=True):
    """A file that was converted elsewhere. Only the check of its outputs ties it to its source."""

    name: str
    sha256: str
    source_sha256: str  # Of the ONNX file that it was given with.
    size_bytes: int
    batch: int | None  # Null if it takes any.
    precision: str
    precision_declared: bool  # By the user, since the file does not tell.
    notes: str | None


class Placement(Record, frozen=True, kw_only=True):
    """How a graph was shared between the device that was asked for and the CPU."""

    partitions: int  # Stretches of the graph that run on the device.
    device_nodes: int
    cpu_operators: dict[str, int] = field(default_factory=dict)
    cpu_nodes: list[str] = field(default_factory=list)  # The first 200, each as `name (Operator)`.


class Browser(Record, frozen=True, kw_only=True):
    user_agent: str
    cores: int
    isolated: bool
    timer_resolution_us: float
    proxy: bool
    on_this_machine: bool
    gpu_adapter: str | None = None
    software_adapter: bool | None = None
    null_reasons: NullReasons = field(default_factory=dict)


class Footprint(Record, frozen=True, kw_only=True):
    runtime_mb: float | None = None
    model_mb: float | None = None  # As it is loaded, after any conversion.
    conversion_s: float | None = None
    load_s: float | None = None
    first_call_ms: float | None = None
    null_reasons: NullReasons = field(default_factory=dict)


class Disclosure(Record, frozen=True, kw_only=True):
    """What the backend did to the model."""

    settings: dict[str, str] = field(default_factory=dict)
    conversions: list[str] = field(default_factory=list)
    operators_in_model: dict[str, int] | None = None
    operators_run: dict[str, int] | None = None
    options: dict[str, str] = field(default_factory=dict)  # As chosen, with their defaults.
    steps: list[Conversion] = field(default_factory=list)
    precision_of_model: str | None = None  # Before any conversion.
    precision_asked: str | None = None
    strict: bool = False
    fusions: dict[str, int] | None = None
    replaced: dict[str, int] | None = None  # The model's operators that do not run as themselves.
    placement: Placement | None = None
    fallbacks: list[str] = field(default_factory=list)
    browser: Browser | None = None
    output_error: Deviation | None = None  # The worst of every checked measurement.
    failures: dict[str, int] = field(default_factory=dict)  # Measurements, by kind.
    footprint: Footprint | None = None  # Null in a report from before these fields.
    artifacts: list[GivenArtifact] = field(default_factory=list)
    untried: bool = False  # When this release was made, the backend had not run on its hardware.
    null_reasons: NullReasons = field(default_factory=dict)


class Method(Record, frozen=True, kw_only=True):
    """The settings that decide whether a run kept to the rules."""

    batches: list[int]
    warmup: int
    min_seconds: float
    min_calls: int
    repeats: int
    rate_hz: Positive | None = None
    cool_down_seconds: float = 0.0


class Advice(Record, frozen=True, kw_only=True):
    code: str
    message: str
    remedy: str


class Channel(Record, frozen=True, kw_only=True):
    """What is known of a sensor apart from its readings."""

    name: str
    unit: Unit
    scope: Scope | None = None
    device: str | None = None  # The one that it concerns, if not the whole machine.
    parent: str | None = None  # The power channel that already counts this one.
    parts: list[str] = field(default_factory=list)  # The channels that were added to make it.
    # How long a change takes to begin to show, and the span a reading averages; null if unknown.
    lag_s: float | None = None
    averaging_s: float | None = None
    refresh_s: float | None = None  # As declared; the real period is learnt from the readings.
    must_move: bool = False  # A live sensor's watts, which cannot be the same at idle and at work.
    limit: float | None = None  # The temperature at which throttling starts, or the top clock.


class Symptom(Record, frozen=True, kw_only=True):
    kind: Literal["throttled", "under_voltage"]
    start_ns: int  # Of the measurement's first window.
    detail: str


class Health(Record, frozen=True, kw_only=True):
    throttled: bool | None = None
    under_voltage: bool | None = None
    governors: list[str] | None = None
    power_mode: str | None = None
    symptoms: list[Symptom] = field(default_factory=list)
    null_reasons: NullReasons = field(default_factory=dict)


class Result(Record, frozen=True, kw_only=True):
    model: Model
    backend: Backend
    method: Method
    official: bool = False
    unofficial_reasons: list[str] = field(default_factory=list)
    tier: str | None = None
    disclosure: Disclosure = field(default_factory=Disclosure)
    batches: list[Measurement] = field(default_factory=list)
    operating_point: int | None = None
    repeats: list[Measurement] = field(default_factory=list)
    headline: Headline | None = None
    score: Score | None = None
    health: Health = field(default_factory=Health)
    warnings: list[Advice] = field(default_factory=list)
    null_reasons: NullReasons = field(default_factory=dict)
    reference: Reference | None = None
    idle: Idle | None = None
    channels: list[Channel] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # Sources that are here but gave nothing.
    telemetry: list[Series] = field(default_factory=list)


class Device(Record, frozen=True, kw_only=True):
    name: str
    cpu: str = ""
    architecture: str = ""
    system: str = ""
    logical_cpus: int = 0
    usable_cpus: int = 0
    memory_mb: float = 0.0
    governors: list[str] = field(default_factory=list)
    power_mode: str | None = None
    sysroot: str = "/"


class Clock(Record, frozen=True, kw_only=True):
    """Ties the report's monotonic stamps to one boot and, as a label only, to wall time."""

    boot_id: str
    monotonic_ns: int
    wall_time: str


class Header(Record, frozen=True, kw_only=True):
    """What every saved job begins with."""

    format: str
    rules: int
    device: Device
    versions: dict[str, str]
    command: list[str]
    clock: Clock
    interrupted: str | None = None  # Why the run ended early, if it did.


class Report(Header, frozen=True, kw_only=True):
    results: list[Result]


class Study(Header, frozen=True, kw_only=True):
    """The answer to one question, with a format of its own. It is never ranked."""

    def name_parts(self) -> tuple[str, str]:
        """Its model and its command, for its file's name."""
        raise NotImplementedError

    def has_work(self) -> bool:
        raise NotImplementedError

    def is_good(self) -> bool:
        """Whether its command exits with 0."""
        raise NotImplementedError
