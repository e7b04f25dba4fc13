"""The messages between a client and a supervisor (docs/protocol.md).

They are public: a released field keeps its meaning, and a new one has a default.
"""

from __future__ import annotations

from typing import Annotated, Literal, Union

import msgspec
from msgspec import Meta, field

from accelbench.config import ModelSection, SoakSection
from accelbench.diagnosis_evidence import Function
from accelbench.job import Baseline
from accelbench.operator_evidence import VendorFigure

PROTOCOL = 1
LARGEST_REQUEST = 2**20
CHUNK_BYTES = 2**18
LONGEST_WAIT_S = 30.0
MOST_ARTIFACTS, LONGEST_NOTES = 16, 12_000  # Together within a request, at 4 bytes a character.
MOST_VENDOR_FILES = 16

State = Literal["queued", "running", "done", "failed", "cancelled"]
ENDED: tuple[State, ...] = ("done", "failed", "cancelled")
RefusalCode = Literal[
    "protocol",
    "malformed",
    "bad_job",
    "unknown_job",
    "not_now",
    "busy",
    "full",
    "missing_upload",
    "error",
]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Size = Annotated[int, Meta(ge=0, le=2**50)]


class Asked(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An unknown field is refused: ignoring it would measure something other than was asked."""


class File(Asked, frozen=True, kw_only=True):
    name: Name
    sha256: Sha256


class ArtifactSpec(Asked, frozen=True, kw_only=True):
    """The model as converted elsewhere. Its name's suffix tells which backend takes it."""

    name: Name
    sha256: Sha256 | None = None
    notes: Annotated[str, Meta(max_length=LONGEST_NOTES)] | None = None
    local_path: str | None = None  # As a model's.


class ModelSpec(Asked, frozen=True, kw_only=True):
    """An official model by name, or with `files` a user's own: the .onnx, then its weights."""

    name: Name
    files: Annotated[list[File], Meta(max_length=4096)] = field(default_factory=list)
    inputs: Sha256 | None = None  # An uploaded .npz.
    settings: ModelSection = field(default_factory=ModelSection)
    # A client uploads these and sends the two above instead. A daemon refuses them.
    local_path: str | None = None
    local_inputs: str | None = None
    artifacts: Annotated[list[ArtifactSpec], Meta(max_length=MOST_ARTIFACTS)] = field(
        default_factory=list
    )

    @property
    def names_a_path(self) -> bool:
        paths = (self.local_path, self.local_inputs, *(one.local_path for one in self.artifacts))
        return any(path is not None for path in paths)


class CompareSpec(Asked, frozen=True, kw_only=True):
    """Of a job's two models, the first is the baseline."""

    threshold_percent: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    budget_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 50.0
    batch: Annotated[int, Meta(ge=1, le=65_536)] | None = None


class DiagnoseSpec(Asked, frozen=True, kw_only=True):
    """Of a job's one model. Its `min_seconds` and `min_calls` size the window."""

    batch: Annotated[int, Meta(ge=1, le=65_536)] | None = None
    vendor: Annotated[list[VendorFigure], Meta(max_length=MOST_VENDOR_FILES)] = field(
        default_factory=list
    )
    # A daemon refuses these.
    preprocess: Function | None = None
    postprocess: Function | None = None

    @property
    def functions(self) -> list[Function]:
        return [one for one in (self.preprocess, self.postprocess) if one is not None]


class JobSpec(Asked, frozen=True, kw_only=True):
    models: Annotated[list[ModelSpec], Meta(min_length=1, max_length=64)]
    soak: SoakSection | None = None
    power: bool = True
    meter: Name | None = None
    device_name: Name | None = None
    baselines: list[Baseline] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # Only a label in the report.
    compare: CompareSpec | None = None
    diagnose: DiagnoseSpec | None = None


class Request(Asked, frozen=True, kw_only=True, tag=True):
    protocol: int = 0
    seq: int = 0  # The reply has the same.
    sent_ns: int = 0


class Hello(Request, frozen=True):
    pass


class AskEnv(Request, frozen=True, kw_only=True):
    meter: Name | None = None


class AskVitals(Request, frozen=True):
    """Answered at once, and never at a measurement's cost."""


class Upload(Asked, frozen=True, kw_only=True):
    sha256: Sha256
    size: Size


class Offer(Request, frozen=True, kw_only=True):
    files: Annotated[list[Upload], Meta(max_length=8192)]


class Chunk(Request, frozen=True, kw_only=True):
    sha256: Sha256
    offset: Size
    data: bytes


class Submit(Request, frozen=True, kw_only=True):
    key: Name  # The same key is the same job, however often it is sent.
    job: JobSpec


class ListJobs(Request, frozen=True):
    pass


class Status(Request, frozen=True, kw_only=True):
    """With `wait_s`, the reply is held until there is an event past `after`, or the job ends."""

    job: Name
    after: int | None = None
    wait_s: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_S)] = 0.0


class Cancel(Request, frozen=True, kw_only=True):
    job: Name


class Delete(Request, frozen=True, kw_only=True):
    job: Name


class AskReport(Request, frozen=True, kw_only=True):
    job: Name


class JobInfo(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    state: State
    kind: Literal["run", "soak"]
    models: list[str]
    submitted: str  # The board's wall time.
    reason: str | None = None  # Why it failed or was cancelled.
    bad_input: bool = False  # It failed for something that its user can mend.
    verdict: str | None = None  # Of a soak that has ended.
    ahead: int | None = None  # While queued: the jobs before it.
    remaining_s: float | None = None  # While running, if known.
    # `compare` or `diagnose`. Not a `kind`, since released clients refuse one that is new to them.
    study: str | None = None


class Event(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    kind: str  # `progress` or `notice`.
    text: str
    remaining_s: float | None = None
    done: float | None = None  # From 0 to 1, where that is known exactly.


class Reply(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    protocol: int = PROTOCOL
    seq: int = 0
    sent_ns: int = 0


class Refused(Reply, frozen=True, kw_only=True):
    code: str
    message: str


class Welcome(Reply, frozen=True, kw_only=True):
    version: str
    device_name: str
    meters: list[str]


class Env(Reply, frozen=True, kw_only=True):
    json: str


class Vitals(Reply, frozen=True, kw_only=True):
    version: str
    device_name: str
    job: JobInfo | None  # The one that is running.
    queued: int
    temperature_c: float | None  # The device's highest.
    null_reasons: dict[str, str] = field(default_factory=dict)


class Held(Reply, frozen=True, kw_only=True):
    offsets: dict[str, int]  # Where to go on from, for each file that is not yet whole.
    pause_s: float = 0.0  # Wait this long before the next chunk: a measurement is under way.


class JobStatus(Reply, frozen=True, kw_only=True):
    job: JobInfo
    events: list[Event] = field(default_factory=list)


class Jobs(Reply, frozen=True, kw_only=True):
    jobs: list[JobInfo]


class Deleted(Reply, frozen=True):
    pass


class ReportData(Reply, frozen=True, kw_only=True):
    job: JobInfo
    gzip: bytes | None  # The report's JSON; null if nothing has been measured.


class Envelope(msgspec.Struct, frozen=True):
    """What every version of every message has."""

    type: str = ""
    protocol: int = 0
    seq: int = 0


REQUESTS = {kind.__name__: kind for kind in Request.__subclasses__()}
_ANY_REPLY = Union[tuple(Reply.__subclasses__())]  # type: ignore[valid-type]  # noqa: UP007
reply_decoder: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(_ANY_REPLY)


def too_large(size: int) -> str:
    return (
        f"The request is {size / 2**20:.1f} MB, and the limit is {LARGEST_REQUEST // 2**20} MB. "
        "Ask for less at once; files travel in chunks."
    )


def mismatch(client: int, daemon: int) -> str:
    older = "the client" if client < daemon else "the board"
    return (
        f"The client speaks protocol {client} and the daemon protocol {daemon}. "
        f"Upgrade accelbench on {older}."
    )
