"""A saved comparison (docs/compare.md). Fields added later need defaults, so old ones open."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, field

from accelbench.report import (
    Backend,
    Check,
    Deviation,
    Disclosure,
    Histogram,
    Measurement,
    Model,
    NullReasons,
    Positive,
    Record,
    Study,
)

FORMAT = "accelbench-comparison/1"
ROLES = ("baseline", "candidate")

Verdict = Literal["slower", "faster", "same", "inconclusive"]
Method = Literal["slices", "processes", "reports"]
Ended = Literal["verdict", "budget", "most_pairs", "wrong_output"]


class ComparePlan(Record, frozen=True, kw_only=True):
    threshold_percent: Annotated[float, Meta(ge=0)]
    budget_s: float
    batch: int | None  # None takes the batch that a side is fixed at, or 1.


class Turns(Record, frozen=True, kw_only=True):
    """One process of a pair."""

    slice_p50_ns: Annotated[list[Positive], Meta(min_length=1)]  # In the order of the rounds.
    histogram: Histogram  # Of all those slices.
    window: Measurement | None = None  # For memory, energy and the check, in the first pairs.


class Pair(Record, frozen=True, kw_only=True):
    baseline: Turns
    candidate: Turns
    together: bool  # False if one process ended before the other began.

    @property
    def sides(self) -> tuple[Turns, Turns]:
        return self.baseline, self.candidate


class Contender(Record, frozen=True, kw_only=True):
    model: Model
    backend: Backend
    disclosure: Disclosure


class Evidence(Record, frozen=True, kw_only=True):
    plan: ComparePlan
    batch: int
    cpus: list[int] | None  # That both were held to; null where the system cannot do that.
    slice_ms: float
    baseline: Contender
    candidate: Contender
    agreement: Deviation | None = None  # Of the candidate's outputs from the baseline's.
    why_no_agreement: str = ""
    why_apart: str | None = None  # Why they could not be loaded together.
    ended: Ended | None = None  # Null if it was cut short.
    pairs: list[Pair] = field(default_factory=list)


class Side(Record, frozen=True, kw_only=True):
    """Medians over the side's processes; P99 is of all their calls."""

    model: str
    sha256: str | None
    backend: str
    processes: int
    p50_ms: float | None
    p99_ms: float | None
    memory_mb: float | None
    joules_per_item: float | None
    check: Check | None  # Against the side's own right outputs.
    report: str | None = None  # The file, if it is a saved run.
    null_reasons: NullReasons = field(default_factory=dict)


class Change(Record, frozen=True, kw_only=True):
    change_percent: float
    interval_percent: tuple[float, float] | None  # Null with too few processes.


class Difference(Record, frozen=True, kw_only=True):
    name: str
    baseline: str | None
    candidate: str | None


class Comparison(Study, frozen=True, kw_only=True):
    verdict: Verdict
    change_percent: float | None  # Of P50; positive is slower.
    interval_percent: tuple[float, float] | None
    threshold_percent: float
    reason: str  # For the verdict, as a sentence.
    method: Method
    batch: int
    pairs: int | None
    baseline: Side
    candidate: Side
    memory: Change | None
    energy: Change | None
    outputs_agree: bool | None
    differences: list[Difference]
    notes: list[str]
    null_reasons: NullReasons
    evidence: Evidence | None  # Null for saved runs, which hold their own.

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.baseline, self.candidate

    @property
    def has_wrong_outputs(self) -> bool:
        return any(side.check and not side.check.passed for side in self.sides)

    def name_parts(self) -> tuple[str, str]:
        return self.candidate.model, "compare"

    def has_work(self) -> bool:
        return self.pairs != 0

    def is_good(self) -> bool:
        return self.verdict != "slower" and not self.has_wrong_outputs
