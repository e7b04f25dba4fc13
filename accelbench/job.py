"""A job with every default filled in. A daemon stores it, so later fields need defaults."""

from __future__ import annotations

import msgspec

from accelbench.comparison import ComparePlan
from accelbench.diagnosis_evidence import DiagnosePlan
from accelbench.report import Model, Record, Reference, Scope, Weights
from accelbench.soak_evidence import SoakPlan

SITE_FILE = "site.json"  # In the run's folder.


class BackendChoice(Record, frozen=True, kw_only=True):
    name: str
    device: str
    options: dict[str, str]
    threads: int | None  # For each stream. None leaves it to the machine that measures.
    threads_given: bool = False
    precision: str | None = None  # None runs the file as it is, in fp32 where that is a choice.
    streams: int = 1
    strict: bool = False
    python: str | None = None  # The path of another interpreter to run it in.
    working_dir: str = "."  # In which a relative path in an option is found.
    from_client: list[str] = msgspec.field(default_factory=list)  # The options that one has set.

    @property
    def label(self) -> str:
        return f"{self.name}:{self.device}" if self.device else self.name


class Limits(Record, frozen=True, kw_only=True):
    timeout_seconds: float
    prepare_timeout_seconds: float
    memory_reserve_mb: float | None


class GivenFile(Record, frozen=True, kw_only=True):
    """One `--artifact`."""

    path: str
    notes: str | None


class ModelRequest(Record, frozen=True, kw_only=True):
    name: str
    path: str | None  # None for an official model.
    shapes: dict[str, list[int]]
    backend: BackendChoice
    batches: list[int] | None  # None sweeps the model's tier.
    warmup: int
    min_seconds: float
    min_calls: int
    repeats: int
    limits: Limits
    rate_hz: float | None = None
    inputs_path: str | None = None
    cool_down_seconds: float = 0.0
    weights: Weights = "seeded"
    # What the config sets for each input, beside its shape.
    values: dict[str, list[bool | int | float | str]] = msgspec.field(default_factory=dict)
    ranges: dict[str, list[int | float]] = msgspec.field(default_factory=dict)
    batch_axes: dict[str, int | None] = msgspec.field(default_factory=dict)
    artifacts: list[GivenFile] = msgspec.field(default_factory=list)


class Baseline(Record, frozen=True, kw_only=True):
    """One result of the report given with `--reference`."""

    model: Model
    reference: Reference


class Job(Record, frozen=True, kw_only=True):
    models: list[ModelRequest]
    baselines: list[Baseline]
    command: list[str]
    soak: SoakPlan | None = None
    power: bool = True
    meter: str | None = None  # A name in the site's `meters`.
    device_name: str | None = None
    uploads: dict[str, str] = msgspec.field(default_factory=dict)  # Each relative path's SHA-256.
    compare: ComparePlan | None = None
    diagnose: DiagnosePlan | None = None

    @property
    def study(self) -> str | None:
        return "compare" if self.compare else "diagnose" if self.diagnose else None


class PowerSettings(Record, frozen=True, kw_only=True):
    """The config's keys of the same names."""

    enabled: bool = True
    command: str | None = None
    column: list[int | str] = msgspec.field(default_factory=list)
    pattern: str | None = None
    url: str | None = None
    field: str | None = None
    unit: str = "W"
    rails: list[str] = msgspec.field(default_factory=list)
    rail_names: dict[str, str] = msgspec.field(default_factory=dict)
    scope: Scope | None = None
    lag_seconds: float | None = None
    averaging_seconds: float | None = None
    refresh_seconds: float | None = None
    working_dir: str = "."

    @property
    def has_meter(self) -> bool:
        return bool(self.command or self.url)


class Site(Record, frozen=True, kw_only=True):
    """What belongs to the machine. Whoever starts a supervisor sets it; a job cannot."""

    device_name: str | None
    power: PowerSettings
    meters: dict[str, PowerSettings]
    chamber_command: str | None
    interpreters: dict[str, str] = msgspec.field(default_factory=dict)
    runners: dict[str, str] = msgspec.field(default_factory=dict)
