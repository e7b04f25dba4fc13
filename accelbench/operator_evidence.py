"""What is stored of a model's operators. Times are of one call. It imports no NumPy."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, field

from accelbench.report import NullReasons, Record

Bound = Literal["compute", "memory"]
SignKind = Literal[
    "cpu_fallback",
    "partitioned_graph",
    "tiny_operators",
    "layout_conversions",
    "precision_conversions",
    "dominant_operator",
    "large_outputs",
]
_ToldMs = Annotated[float, Meta(ge=0, le=2**53)]  # A client sends it.


class Bandwidth(Record, frozen=True, kw_only=True):
    working_set_bytes: int
    bytes_per_s: float


class Roofs(Record, frozen=True, kw_only=True):
    """The best that small models reached through the same backend, threads and precision."""

    precision: str
    macs_per_s: float
    bandwidths: list[Bandwidth]  # By growing working set. The last is meant to outgrow the caches.
    call_ms: float  # A call that does next to nothing.
    dispatch_ms: float | None = None  # One more operator that does next to nothing.
    null_reasons: NullReasons = field(default_factory=dict)


class Operator(Record, frozen=True, kw_only=True):
    """One executed operator, or the sum of `count` of them."""

    name: str
    operator: str
    count: int = 1
    fell_back: bool = False  # It ran on the CPU, and another device was asked for.
    time_ms: float | None  # Less the profiler's cost.
    share: float | None  # Of the call, from 0 to 1.
    macs: int | None
    moved_bytes: int | None  # Its inputs, weights and outputs, each once.
    estimate_ms: float | None
    bound: Bound | None  # Which roof gives the estimate.
    start_ms: float | None = None  # After the operators that ran before it.
    null_reasons: NullReasons = field(default_factory=dict)


class Profiling(Record, frozen=True, kw_only=True):
    """Lower quartiles of calls with the profiler on and off, which took turns in one process."""

    calls: int
    plain_ms: float
    profiled_ms: float
    reported_ms: float  # The operators' sum, as the profiler gave it.
    removed_ms: float  # From that sum, as the profiler's own.
    outside_ms: float | None  # Of the plain call, in no operator.
    null_reasons: NullReasons = field(default_factory=dict)


class Sign(Record, frozen=True, kw_only=True):
    """Evidence of one cause. Signs may overlap, so their shares do not add up."""

    kind: SignKind
    share: float  # Of the call, from 0 to 1.
    time_ms: float
    count: int  # Of operators, or of partitions.
    operators: list[str]  # The slowest few, each as `name (Operator)`.
    evidence: str  # A sentence, with its figures.
    source: Literal["profile", "vendor"] = "profile"


class VendorFigure(Record, frozen=True, kw_only=True):
    """What one saved output of a vendor's tool says. Read where the file is, by the client."""

    file: str
    tool: str
    is_estimate: bool  # The compiler's, and not a measurement on the board.
    model: str | None = None  # As the tool names it.
    batch: int | None = None
    shapes: list[list[int]] = field(default_factory=list)  # Of the inputs, where it tells them.
    accelerator_ms: _ToldMs | None = None
    cpu_ms: _ToldMs | None = None
    call_ms: _ToldMs | None = None  # Submit and wait, with the CPU's operators.
    subgraphs: dict[str, _ToldMs] = field(default_factory=dict)  # Milliseconds, by name.
    is_whole: bool = True  # False for the file of one subgraph, of which there may be more.
    moved_bytes: int | None = None
    threads: int | None = None
    # By name, with milliseconds where they were measured. None if the file does not list them.
    cpu_operators: dict[str, _ToldMs | None] | None = None


class VendorComparison(Record, frozen=True, kw_only=True):
    figures: list[VendorFigure]
    estimate_ms: float | None  # Of the accelerator's part alone.
    measured_ms: float | None  # Of the same part.
    measured_by: str | None
    is_of_this_run: bool = False  # It ran the vendor's compiled model, at the files' shapes.
    unchecked: list[str] = field(default_factory=list)  # What the files do not let be matched.
    null_reasons: NullReasons = field(default_factory=dict)


class Analysis(Record, frozen=True, kw_only=True):
    """Its size is bounded, whatever the graph's."""

    macs: int | None
    moved_bytes: int | None
    estimate_ms: float | None  # The roofline: a sum over operators.
    measured_ms: float  # Submit and wait.
    bound: Bound | None  # The roof that gives most of the estimate.
    roofs: Roofs | None
    profiling: Profiling | None  # Without it, the rows are the ONNX graph's nodes, untimed.
    operator_count: int
    slowest: list[Operator]  # At most 200, slowest first.
    types: list[Operator]  # All of them, summed by type, slowest first.
    signs: list[Sign]  # The largest share first.
    vendor: VendorComparison | None = None
    notes: list[str] = field(default_factory=list)  # Doubts about these figures.
    null_reasons: NullReasons = field(default_factory=dict)


# The rest passes between processes, and is not stored.


class Plan(Record, frozen=True, kw_only=True):
    """Where `counting.plan` left the graph's counts and the calibration models."""

    folder: str
