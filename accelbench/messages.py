"""Every message between a supervisor and its children (docs/synchronisation.md)."""

from __future__ import annotations

from pathlib import PurePath
from typing import Union

import msgspec

from accelbench.backend_findings import Artifact, Findings, Identity
from accelbench.declaration import Declared
from accelbench.diagnosis_evidence import DiagnosePlan, Observation
from accelbench.job import BackendChoice, GivenFile, ModelRequest, PowerSettings
from accelbench.operator_evidence import Analysis, Plan, VendorFigure
from accelbench.report import (
    Channel,
    CoolDown,
    Deviation,
    Histogram,
    Idle,
    Lateness,
    Measurement,
    Model,
    Reason,
    Record,
    Result,
    Series,
    Timing,
    Window,
)
from accelbench.soak_evidence import Interval


class Message(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """Both fields are filled in as the message is sent."""

    seq: int = 0  # Counts up from 1 on each link, so a gap reveals a loss.
    sent_ns: int = 0  # The sender's CLOCK_MONOTONIC.


# Any child and its supervisor.


class Ready(Message, frozen=True):
    pass


class Step(Message, frozen=True, kw_only=True):
    """What the child does next. It sets the deadline for the child's next message."""

    name: str
    expected_s: float | None = None
    done: float | None = None  # The share of it, for a step that is reported again as it goes.


class Notice(Message, frozen=True, kw_only=True):
    """A line for the user."""

    text: str


class Failed(Message, frozen=True, kw_only=True):
    reason: Reason


class Refused(Message, frozen=True, kw_only=True):
    """The user can mend this."""

    message: str


# Prepare.


class Identify(Message, frozen=True, kw_only=True):
    backend: BackendChoice
    artifacts: list[GivenFile] | None = None  # To be refused if they do not suit it.


class Identified(Message, frozen=True, kw_only=True):
    backend: BackendChoice  # Settled.
    identity: Identity
    python_version: str
    # From the device's description, which for a plug-in only its own process may load.
    hardware: str
    reads: tuple[str, ...]
    compiles: bool
    converts: bool


class PrepareModel(Message, frozen=True, kw_only=True):
    request: ModelRequest
    scratch: str
    runtime: Identified | None = None  # If the backend is in another interpreter.


class Given(Record, frozen=True, kw_only=True):
    """One `--artifact`. The last three are known once the backend has read it."""

    file: Artifact
    modified_ns: int
    notes: str | None
    batch: int | None = None
    precision: str = ""
    is_declared: bool = False  # The precision is the user's word.

    @property
    def name(self) -> str:
        return PurePath(self.file.path).name


class Prepared(Message, frozen=True, kw_only=True):
    model: Model
    path: str
    size_bytes: int
    modified_ns: int
    scratch: str
    precision: str  # Of the ONNX graph that the backend is given.
    source_precision: str
    operators: dict[str, int]
    runtime: Identified
    artifact: Artifact  # What the backend loads. `path` is the source, and gives the reference.
    rebuilt: bool = False
    outputs: list[Declared] = msgspec.field(default_factory=list)
    given: list[Given] = msgspec.field(default_factory=list)  # Loaded in place of `artifact`.
    unloaded: list[Reason] = msgspec.field(default_factory=list)  # Why others were dropped.
    pruned_to: int | None = None  # An official model's batch, as `bench prune` fixed it.

    @property
    def batches(self) -> list[int]:
        """The only ones that it can run at. Empty if the batch is free."""
        fixed = self.model.fixed_batch or self.pruned_to
        return [one.batch for one in self.given if one.batch] or ([fixed] if fixed else [])

    @property
    def first_batch(self) -> int:
        return min(self.batches, default=1)

    def given_for(self, batch: int) -> Given | None:
        return next((one for one in self.given if one.batch in (None, batch)), None)

    def why_not_at(self, batch: int) -> Reason | None:
        if not self.batches or batch in self.batches:
            return None
        if not any(one.batch for one in self.given):
            return Reason(kind="shape", detail=f"its batch is fixed at {self.first_batch}")
        dropped = "".join(f"; {one.detail}" for one in self.unloaded)
        return Reason(kind="shape", detail=f"no artifact is for this batch{dropped}")


class Convert(Message, frozen=True, kw_only=True):
    """Answered by `Prepared`, with the backend's own artifact, or its reading of those given."""

    prepared: Prepared


class CheckOutputs(Message, frozen=True, kw_only=True):
    prepared: Prepared
    batch: int
    threads: int
    precision: str


class Checked(Message, frozen=True, kw_only=True):
    deviation: Deviation | None
    why_not: str = ""


class CompareOutputs(Message, frozen=True, kw_only=True):
    """Those that the two sides of a comparison have saved. Answered by `Checked`."""

    baseline: Prepared
    candidate: Prepared
    batch: int
    precision: str


class SaveReference(Message, frozen=True, kw_only=True):
    """Answered by `Checked`, which says why there are no right outputs if there are none."""

    prepared: Prepared
    batch: int
    threads: int


class Survey(Message, frozen=True, kw_only=True):
    power: PowerSettings
    device_name: str | None
    interpreters: dict[str, str]
    runners: dict[str, dict[str, str]] | None = None  # The options of each, by its name.


class Surveyed(Message, frozen=True, kw_only=True):
    json: bytes


class Examine(Message, frozen=True, kw_only=True):
    prepared: Prepared
    batch: int


class Examined(Message, frozen=True, kw_only=True):
    findings: Findings


class CountOperators(Message, frozen=True, kw_only=True):
    prepared: Prepared
    batch: int


class OperatorsCounted(Message, frozen=True, kw_only=True):
    plan: Plan


class StudyOperators(Message, frozen=True, kw_only=True):
    prepared: Prepared
    batch: int
    plan: Plan
    measured_ms: float
    findings: Findings
    vendor: list[VendorFigure]


class OperatorsStudied(Message, frozen=True, kw_only=True):
    analysis: Analysis


# Inference.


class Measure(Message, frozen=True, kw_only=True):
    ticket: int
    prepared: Prepared
    batch: int
    warmup: int
    min_seconds: float
    min_calls: int
    guard_s: float
    min_window_s: float
    aggregator: str
    rate_hz: float | None


class Sustain(Message, frozen=True, kw_only=True):
    """One turn of a soak. `Measured` says that the load begins, and `Lap`s follow."""

    prepared: Prepared
    precision: str  # That the outputs are judged by.
    batch: int
    warmup: int
    rate_hz: float | None
    turn_ns: int
    lap_ns: int
    checked: bool


class TakeTurns(Message, frozen=True, kw_only=True):
    """One side of a comparison. `Measured` says that it is warm, and `Slice`s follow.

    It ends with a `Measure`, or with `Ready`.
    """

    prepared: Prepared
    batch: int
    warmup: int
    cpus: list[int] | None


class Slice(Message, frozen=True, kw_only=True):
    least_ns: int
    lead_in_s: float  # Of untimed calls before it: at least one, unless this is 0.


class Sliced(Message, frozen=True, kw_only=True):
    histogram: Histogram


class Answer(Message, frozen=True, kw_only=True):
    """Only save the outputs, for the check. Answered by `Measured`."""

    prepared: Prepared
    batch: int


class Observe(Message, frozen=True, kw_only=True):
    """A diagnosis's window."""

    prepared: Prepared
    batch: int
    warmup: int
    min_calls: int
    plan: DiagnosePlan


class Lap(Message, frozen=True, kw_only=True):
    number: int  # From 0 in each process.
    window: Window
    histogram: Histogram
    lateness: Lateness | None
    rss_bytes: int
    owned_bytes: int
    checks: int
    wrong: list[Deviation]
    other_cpu_ns: int | None


class Timings(Message, frozen=True, kw_only=True):
    """To the aggregator."""

    ticket: int
    windows: list[Window]
    timing: Timing


class Measured(Message, frozen=True, kw_only=True):
    findings: Findings
    self_timed: bool
    call_s: float
    outputs_lost: str | None = None  # Why the outputs could not be saved for the check.


class Observed(Message, frozen=True, kw_only=True):
    measured: Measured
    observation: Observation
    cpus: list[int]


# Monitor.


class StartMonitor(Message, frozen=True, kw_only=True):
    power: PowerSettings
    chamber_command: str | None
    aggregator: str


class Absence(msgspec.Struct, frozen=True, kw_only=True):
    """A kind of sensor that gives no readings here."""

    source: str
    reason: str
    measures_power: bool = False
    has_hardware: bool = True  # So there is something to mend.


class Sensors(Message, frozen=True, kw_only=True):
    channels: list[Channel]
    absent: list[Absence]


class LookAgain(Message, frozen=True):
    """For sensors that have appeared. Answered by `Sensors`."""


class Watch(Message, frozen=True, kw_only=True):
    """The process whose memory is sampled from now on."""

    pid: int | None


class Fault(msgspec.Struct, frozen=True, kw_only=True):
    t_ns: int
    reason: str
    final: bool = False  # The sensor will give no more readings.


class Readings(msgspec.Struct, frozen=True, kw_only=True):
    channel: str
    t_ns: list[int]
    values: list[float]
    faults: list[Fault]


class Samples(Message, frozen=True, kw_only=True):
    """To the aggregator: all that was read since the last one."""

    readings: list[Readings]


# Aggregator.


class StartAggregator(Message, frozen=True, kw_only=True):
    endpoint: str


class BeginModel(Message, frozen=True, kw_only=True):
    """Forget the readings so far, and use these channels."""

    channels: list[Channel]
    power: Channel | None
    no_power_reason: str


class UseChannels(Message, frozen=True, kw_only=True):
    """More have appeared. The scored one stays."""

    channels: list[Channel]


class AskPace(Message, frozen=True, kw_only=True):
    patience_s: float  # How long to wait for a power source that has not shown its period.


class Pace(Message, frozen=True, kw_only=True):
    """What the power source needs of a window."""

    period_s: float = 0.0  # Between its refreshes.
    spacing_s: float = 0.0  # Between our readings of it.
    delay_ns: int = 0  # How far a reading trails the moment that it describes, as far as is known.
    bridge_ns: int = 0  # The longest gap that a straight line may cross.
    guard_s: float = 0.0
    min_window_s: float = 0.0
    problem: str | None = None  # Why there will be no power figure.

    @property
    def is_held(self) -> bool:
        """Whether each refresh is read several times over."""
        return self.period_s > 1.5 * self.spacing_s


class CloseIdle(Message, frozen=True, kw_only=True):
    window: Window
    pace: Pace


class IdleClosed(Message, frozen=True, kw_only=True):
    idle: Idle | None
    why_not: str = ""


class CloseBatch(Message, frozen=True, kw_only=True):
    ticket: int
    batch: int
    pace: Pace
    checked: Checked
    idle: IdleClosed
    monitor_problem: str | None
    began_ns: int = 0  # Just before the inference process was started.
    cool_down: CoolDown | None = None


class BatchClosed(Message, frozen=True, kw_only=True):
    measurement: Measurement


class CloseLap(Message, frozen=True, kw_only=True):
    lap: Lap
    start_ns: int  # The soak's time under load before it.
    wall_time: str


class LapClosed(Message, frozen=True, kw_only=True):
    interval: Interval


class AskReadings(Message, frozen=True, kw_only=True):
    window: Window


class ReadingsOf(Message, frozen=True, kw_only=True):
    series: list[Series]
    faults: dict[str, str]  # Why a channel missed some or all of the window.


class AskHottest(Message, frozen=True):
    pass


class Hottest(Message, frozen=True, kw_only=True):
    """The device's highest temperature since the last such question, if any was read."""

    channel: str | None = None
    temperature_c: float = 0.0


class AskTemperatures(Message, frozen=True):
    pass


class Temperatures(Message, frozen=True, kw_only=True):
    celsius: dict[str, float]  # Of each sensor that has a recent reading.


class Conclude(Message, frozen=True, kw_only=True):
    draft: Result


class Concluded(Message, frozen=True, kw_only=True):
    result: Result


_ANY_MESSAGE = Union[tuple(Message.__subclasses__())]  # type: ignore[valid-type]  # noqa: UP007
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(_ANY_MESSAGE)


def decode(data: bytes) -> Message:
    return _decoder.decode(data)
