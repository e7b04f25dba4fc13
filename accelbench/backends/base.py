"""What a backend implements (docs/plugins.md)."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from accelbench.backend_findings import Artifact, Built, Executed, Findings, Identity
from accelbench.backends.kind import Kind
from accelbench.declaration import Declared
from accelbench.errors import one_line
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors
from accelbench.report import ModelInput, Reason, SkipKind

_FAILURES: tuple[tuple[SkipKind, str], ...] = (
    ("oom", r"bad_alloc|failed to allocate|out of memory|cannot allocate"),
    ("unsupported", r"not_implemented|not a registered|no op registered|unsupported"),
    ("shape", r"shape|broadcast|dimension|rank"),
)


class CannotRunError(Exception):
    """The batch is skipped, with this message as the reason. Name the operator if one is why."""

    def __init__(self, detail: str, kind: SkipKind = "unsupported") -> None:
        super().__init__(detail)
        self.reason = Reason(kind=kind, detail=one_line(detail))


@dataclass(frozen=True, kw_only=True)
class Work:
    """One model at one batch size."""

    model: Artifact
    precision: str  # Of the model's ONNX graph.
    feed: Callable[[], Tensors]  # Reads a set of inputs, whose shapes every later one shares.
    scratch: Path  # This model's folder, kept from process to process until the job ends.
    tell: Callable[[str], None]  # Shows the user a line.
    batch: int = 1
    inputs: Sequence[ModelInput] = ()  # The ONNX model's, at batch 1 or at its fixed batch.
    outputs: Sequence[Declared] = ()  # The ONNX model's, with a name for each free size.
    is_artifact: bool = False  # `model` was converted elsewhere, and given with `--artifact`.


@dataclass(frozen=True, kw_only=True)
class Stages:
    """A call in parts, to be made in this order. Leave out those that cannot be made alone."""

    prepare: Callable[[], object] | None = None  # Hands the bound inputs to the device.
    run: Callable[[], object] | None = None  # Submits and waits. Without it, no part is used.
    read_back: Callable[[], object] | None = None  # Brings the outputs to the caller.
    in_call: bool = True  # False if the timed call is `run` alone, since it works in place.
    why_not: str = "the backend makes the call in one piece"


class Session(ABC):
    """A loaded model."""

    # Set these where the time of `load` and of the first call, as seen from here, would mislead.
    load_ns: int | None = None
    first_call_ns: int | None = None

    @abstractmethod
    def bind(self, feed: Tensors) -> Callable[[], object]:
        """Return the call to time: host inputs to host outputs, with the device's work finished."""

    @abstractmethod
    def outputs(self) -> Tensors:
        """Copies of the last call's outputs, by their names in the ONNX model."""

    def findings(self) -> Findings:
        """Asked after the calls, in every process that measures."""
        return Findings()

    def stages(self) -> Stages:
        """The last bound call in parts, for `bench diagnose`."""
        return Stages()

    def sibling(self) -> Session | None:
        """A session for another stream that shares the weights. With None, it is loaded again."""
        return None

    def close(self) -> None:  # noqa: B027
        """End any helper process. Nothing else needs freeing: the process is about to exit."""


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """One unbroken run of calls, of which the middle part is timed."""

    lead_in_s: float
    least_s: float
    least_calls: int  # It is timed until both minimums are met,
    most_calls: int  # or until there are this many.
    lead_out_s: float
    period_s: float | None  # Paced: call `n` is due `n` periods after the first timed one began.


@dataclass(frozen=True, kw_only=True)
class Stamped:
    """The timed calls of a stretch, on the clock of this machine's `time.monotonic_ns`."""

    began_ns: NDArray[np.int64]
    ended_ns: NDArray[np.int64]
    timer_gaps_ns: NDArray[np.int64] | None = None  # Between the ticks of a page's timer.


class SelfTimedSession(Session):
    """For a runtime outside Python, where a round trip for each call would be timed too."""

    @abstractmethod
    def time(self, stretch: Stretch) -> Stamped:
        """Call with the bound feed."""


class Profiler(ABC):
    """A loaded model whose runtime times each operator."""

    @abstractmethod
    def call(self) -> None:
        """One call with `work.feed()`, as near to the timed one as can be."""

    @abstractmethod
    def lap(self) -> None:
        """Ends a run of one or more calls. Its own time does not count."""

    @abstractmethod
    def finish(self) -> list[Executed]:
        """Asked once, after a lap: what ran, in order."""


class Backend(ABC):
    """Each process makes its own: keep nothing on it that a later one needs."""

    kind: ClassVar[Kind]

    def __init__(self, choice: BackendChoice) -> None:
        self.choice = choice

    @abstractmethod
    def identify(self) -> Identity:
        """Raises `InputError`, with the remedy, if the chosen device cannot be used here."""

    def convert(self, work: Work) -> Artifact:
        """The model in the runtime's own format, for every batch size."""
        return work.model

    def read_artifact(self, work: Work) -> Built:
        """Asked once for each `--artifact`, in place of `convert`. `work.batch` is not yet its."""
        return Built()

    def as_received(self, work: Work, item: Tensors) -> Tensors | None:
        """An item of `work.inputs`' shapes as the artifact sees it, if more than rounding is lost.

        NV12 is such an input. The right outputs are then computed from what this returns.
        """
        return None

    @abstractmethod
    def load(self, work: Work) -> Session: ...

    def examine(self, work: Work) -> Findings:
        """A trial in a process that measures nothing, and so may profile."""
        session = self.load(work)
        try:
            session.bind(work.feed())()
            return session.findings()
        finally:
            session.close()

    def profiler(self, work: Work) -> Profiler:
        """For `bench diagnose`, in a process that measures nothing else."""
        raise CannotRunError(f"{self.choice.label} does not time its operators")

    def explain(self, error: Exception) -> str:
        """An exception's message, without the runtime's boilerplate."""
        return str(error) or type(error).__name__

    def failure(self, error: Exception) -> Reason:
        return classify(error, self.explain(error))


def classify(error: Exception, message: str) -> Reason:
    if isinstance(error, CannotRunError):
        return error.reason
    detail = one_line(message)
    if isinstance(error, MemoryError):
        return Reason(kind="oom", detail=detail)
    kinds = (kind for kind, pattern in _FAILURES if re.search(pattern, detail, re.IGNORECASE))
    return Reason(kind=next(kinds, "crash"), detail=detail)


def size_on_disk(*places: Path) -> int:
    """Of files, and of all that folders hold but Python's bytecode."""
    files = (file for place in places for file in (place, *place.rglob("*")))
    return sum(
        file.stat().st_size
        for file in files
        if file.is_file() and not file.is_symlink() and file.suffix != ".pyc"
    )


def require_inputs(feed: Tensors, known: Container[str]) -> None:
    """Most runtimes take an input that has a stored default for a weight, and ignore its value."""
    if lost := [name for name in feed if name not in known]:
        raise CannotRunError(
            f"it cannot override the stored default of {', '.join(lost)}; leave that input out"
        )
