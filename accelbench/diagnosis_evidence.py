"""What a diagnosis observes. It passes between processes and is stored, and imports no NumPy."""

from __future__ import annotations

from typing import Literal

from msgspec import field

from accelbench.operator_evidence import Analysis, VendorFigure
from accelbench.report import (
    Backend,
    Channel,
    Check,
    Disclosure,
    Histogram,
    Model,
    NullReasons,
    Record,
    Series,
)

StageName = Literal[
    "pre_processing", "input_preparation", "submit_and_wait", "output_readback", "post_processing"
]


class Function(Record, frozen=True, kw_only=True):
    """One of the user's own, in a Python file."""

    path: str
    name: str


class DiagnosePlan(Record, frozen=True, kw_only=True):
    seconds: float
    batch: int | None  # None takes the batch that the model is fixed at, or 1.
    preprocess: Function | None
    postprocess: Function | None
    vendor: list[VendorFigure]
    name_processes: bool


class Conditions(Record, frozen=True, kw_only=True):
    """What two processes must share for their times to be compared, as each saw it."""

    model_sha256: str | None
    shapes: dict[str, list[int]]
    batch: int
    cpus: list[int]
    warmup: int  # The least calls, after which it goes on until the latency settles.


class Usage(Record, frozen=True, kw_only=True):
    """The CPUs that the inference process may use, in cores. Null if the system does not say."""

    own_cores: float | None = None
    waited_cores: float | None = None  # Its threads were ready to run, and had no CPU.
    other_cores: float | None = None
    stolen_cores: float | None = None  # By a hypervisor. Not within `other_cores`.
    over_quota_percent: float | None = None  # Of the time, in which its control group was held.
    major_faults_per_s: float | None = None


class Slice(Record, frozen=True, kw_only=True):
    """A part of the window. A frame is every stage once."""

    start_ns: int
    end_ns: int
    frames: int
    frame_ms: float  # The mean.
    usage: Usage


class StageTimes(Record, frozen=True, kw_only=True):
    histogram: Histogram
    in_call: bool  # Within the latency that `bench run` and `bench compare` time.
    cpu_ns: int | None = None  # Of the calling thread, in a user's function.


class Process(Record, frozen=True, kw_only=True):
    name: str
    pid: int
    cores: float


class Observation(Record, frozen=True, kw_only=True):
    """One process's window."""

    frames: Histogram
    stages: dict[StageName, StageTimes]
    untimed: dict[StageName, str]  # Why each of the others has no times.
    slices: list[Slice]
    usage: Usage
    warmup_settled: bool
    input_bytes: int
    output_bytes: int | None
    processes: list[Process] | None  # The busiest others. Null where they may not be named.


class Change(Record, frozen=True, kw_only=True):
    """One setting of the command."""

    setting: Literal["threads", "precision", "backend", "option"]
    key: str | None = None  # Of an option.
    was: str
    value: str

    @property
    def flag(self) -> list[str]:
        return [f"--{self.setting}", f"{self.key}={self.value}" if self.key else self.value]

    def __str__(self) -> str:
        return f"{' '.join(self.flag)} in place of {self.was}"


class Pair(Record, frozen=True, kw_only=True):
    """The P50s of two fresh processes that took turns."""

    baseline_ms: float
    candidate_ms: float
    other_cores: float | None  # With what a hypervisor took.


class CounterTrial(Record, frozen=True, kw_only=True):
    """A short comparison with one setting changed."""

    change: Change
    is_remedy: bool = False  # It spends cores or precision, so its gain shows no fault.
    pairs: list[Pair] = field(default_factory=list)
    check: Check | None = None  # Of the candidate's outputs.
    change_percent: float | None = None  # The pairs' median. Null if the trial does not count.
    null_reasons: NullReasons = field(default_factory=dict)


class Case(Record, frozen=True, kw_only=True):
    """All the evidence so far. The diagnosis is a pure function of it."""

    model: Model
    backend: Backend
    disclosure: Disclosure
    batch: int
    usable_threads: int  # One for each core that it may use, within any quota.
    check: Check | None = None
    conditions: Conditions | None = None
    observation: Observation | None = None
    channels: list[Channel] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    operators: Analysis | None = None
    trials: list[CounterTrial] = field(default_factory=list)
    null_reasons: NullReasons = field(default_factory=dict)
