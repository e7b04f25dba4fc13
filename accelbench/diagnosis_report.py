"""The stored diagnosis (docs/diagnose.md). Fields added later need defaults, so old ones open."""

from __future__ import annotations

from typing import Literal

from msgspec import field

from accelbench.comparison import Comparison
from accelbench.diagnosis_evidence import (
    Change,
    Conditions,
    CounterTrial,
    Process,
    Slice,
    StageName,
    Usage,
)
from accelbench.operator_evidence import Analysis
from accelbench.report import (
    Backend,
    Channel,
    Check,
    Disclosure,
    Latency,
    Model,
    NullReasons,
    Record,
    Series,
    Study,
)

FORMAT = "accelbench-diagnosis/1"

Class = Literal["model", "runtime", "cpu_io", "system"]
SourceName = Literal["window", "profile", "trial", "sensors", "vendor"]


class Source(Record, frozen=True, kw_only=True):
    """How the figures that name it were taken."""

    command: list[str]
    runtime: str
    system: str
    model_sha256: str | None
    boundary: str  # Where its clock starts and stops.


class Figure(Record, frozen=True, kw_only=True):
    """One piece of evidence."""

    text: str
    value: float
    unit: str
    source: SourceName  # A key of `sources`.


class Finding(Record, frozen=True, kw_only=True):
    class_: Class = field(name="class")
    kind: str
    summary: str
    share_percent: float | None  # Of a frame's time.
    evidence: list[Figure]
    change: Change | None = None  # That a counter-trial has shown to help.
    null_reasons: NullReasons = field(default_factory=dict)


class Outcome(Record, frozen=True, kw_only=True):
    """What `--try` found."""

    held: bool | None
    change_percent: float | None
    interval_percent: tuple[float, float] | None
    detail: str
    comparison: Comparison | None = None


class Experiment(Record, frozen=True, kw_only=True):
    finding: str  # Its `kind`.
    action: str
    change: Change | None  # Null if it is for the user to make.
    measure: str  # The figure that is expected to change.
    expected_change_percent: float | None  # Negative is faster.
    basis: str
    threshold_percent: float  # A fall of at least this much is a gain.
    check: str
    stop: str
    command: list[str]  # That tests it.
    risk: str | None = None  # Of a change to the system.
    outcome: Outcome | None = None
    null_reasons: NullReasons = field(default_factory=dict)


class Stage(Record, frozen=True, kw_only=True):
    name: StageName
    p50_ms: float | None = None
    mean_ms: float | None = None
    share_percent: float | None = None  # Of a frame's mean time.
    in_call: bool | None = None  # Within the latency that `bench run` and `bench compare` time.
    cpu_percent: float | None = None  # Of a user's function's time, in which its thread computed.
    source: SourceName = "window"
    null_reasons: NullReasons = field(default_factory=dict)


class Stretch(Record, frozen=True, kw_only=True):
    """Slow slices that follow one another."""

    start_ns: int
    end_ns: int
    slower_percent: float  # Than the usual frame.


class Relation(Record, frozen=True, kw_only=True):
    """One signal over the window. The last three figures are null if nothing was slow."""

    signal: str
    unit: str
    mean: float
    min: float
    max: float
    when_slow: float | None = None
    otherwise: float | None = None
    correlation: float | None = None  # With the slices' frame times. Null too if it never moved.
    explains: bool = False  # It moved with the slow stretches, far enough and the harmful way.


class Resources(Record, frozen=True, kw_only=True):
    """The board during the window. Every stamp is on the clock of the header."""

    slices: list[Slice]
    usage: Usage
    processes: list[Process] | None
    channels: list[Channel]
    series: list[Series]
    unread: dict[str, str]
    usual_frame_ms: float
    stretches: list[Stretch]
    stretches_percent: float  # Of the time, that the stretches took beyond the usual frame.
    relations: list[Relation]
    null_reasons: NullReasons = field(default_factory=dict)


class Diagnosis(Study, frozen=True, kw_only=True):
    """With wrong outputs, or a model that did not run, it has no figures and no findings."""

    findings: list[Finding] = field(default_factory=list)
    experiment: Experiment | None = None
    model: Model
    backend: Backend
    batch: int
    check: Check | None = None
    conditions: Conditions | None = None
    frame_ms: Latency | None = None
    stages: list[Stage] = field(default_factory=list)
    operators: Analysis | None = None
    resources: Resources | None = None
    trials: list[CounterTrial] = field(default_factory=list)
    sources: dict[SourceName, Source] = field(default_factory=dict)
    disclosure: Disclosure = field(default_factory=Disclosure)
    notes: list[str] = field(default_factory=list)  # Doubts about the figures.
    null_reasons: NullReasons = field(default_factory=dict)

    @property
    def has_wrong_outputs(self) -> bool:
        return self.check is not None and not self.check.passed

    def name_parts(self) -> tuple[str, str]:
        return self.model.name, "diagnose"

    def has_work(self) -> bool:
        return self.has_wrong_outputs or self.frame_ms is not None

    def is_good(self) -> bool:
        outcome = self.experiment.outcome if self.experiment else None
        return self.frame_ms is not None and (outcome is None or outcome.held is True)
