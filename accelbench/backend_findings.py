"""What a backend says of itself and of what it did. These travel between processes."""

from __future__ import annotations

from msgspec import field

from accelbench.report import Browser, Conversion, NullReasons, Placement, Record

ELSEWHERE = "elsewhere"  # As hardware: another machine, of which no sensor here says anything.


class Identity(Record, frozen=True, kw_only=True):
    version: str
    size_bytes: int | None = None  # Of the runtime's files.
    hardware: str | None = None  # Where the options decide it, and not the device's name.


class Artifact(Record, frozen=True, kw_only=True):
    """A model's files, as given or as converted."""

    path: str
    files: list[str]  # The file at `path`, then any others that belong to it.
    sha256: str
    size_bytes: int
    steps: list[Conversion] = field(default_factory=list)


class Built(Record, frozen=True, kw_only=True):
    """What a file given with `--artifact` says of itself. Leave out whatever it does not tell."""

    batch: int | None = None  # None if it takes any.
    precision: str | None = None  # Of its arithmetic, which its inputs' types do not prove.


class Findings(Record, frozen=True, kw_only=True):
    """What the runtime really did, as read back from it. Leave out whatever it does not tell."""

    settings: dict[str, str] = field(default_factory=dict)  # For a reader to make the same call.
    computed_in: str | None = None  # The narrowest precision of its arithmetic.
    hardware: str | None = None
    threads: int | None = None
    operators: dict[str, int] | None = None  # Those that execute, after its own rewriting.
    fusions: dict[str, int] | None = None  # Such as {"Conv+Relu": 33}.
    placement: Placement | None = None
    fallbacks: list[str] = field(default_factory=list)  # Each a clause: what gave way to what.
    browser: Browser | None = None
    # By field, why it is left out. The key `memory` says that the runtime is in no process of ours.
    unknown: NullReasons = field(default_factory=dict)


class Operand(Record, frozen=True, kw_only=True):
    dtype: str  # As NumPy names it, or such as `bfloat16` and `int4`.
    shape: tuple[int, ...]


class Executed(Record, frozen=True, kw_only=True):
    """One operator that a runtime ran. Leave out whatever it does not tell."""

    name: str
    operator: str  # By its name in ONNX, if it has one.
    # In an undisturbed call of each lap, over all its turns. None if only its launch was timed.
    times_ns: list[float] | None
    turns: float = 1  # In a call. More in a loop's body, and fewer in a branch.
    fell_back: bool = False  # It ran on the CPU, and another device was asked for.
    is_partition: bool = False  # A part of the graph that was compiled into one block.
    inputs: list[Operand] | None = None
    outputs: list[Operand] | None = None
    weight_bytes: int = 0  # Of those inputs that are the same in every call.
    sources: list[str] = field(default_factory=list)  # The ONNX nodes that went into it, by name.
