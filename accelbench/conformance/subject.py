"""One model on the backend, taken through the same steps as in a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import msgspec
import numpy as np

from accelbench.backend_findings import Findings
from accelbench.backends.base import Backend, Session
from accelbench.backends.registry import open_backend
from accelbench.conformance.checks import FaultError, SkipError
from accelbench.measure import backend_tasks, disclose, precision
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors
from accelbench.measure.loaded import Loaded
from accelbench.measure.scratch import Scratch
from accelbench.messages import Failed, Prepared
from accelbench.report import Reason

T = TypeVar("T")


class NotRunError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.detail)
        self.reason = reason


class Subject:
    def __init__(self, source: Prepared, batch: int, tell: Callable[[str], None]) -> None:
        self.source, self.batch, self.tell = source, batch, tell
        self.choice = source.runtime.backend
        self.files = Scratch(source.scratch, source.model, batch)

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.choice)

    @cached_property
    def prepared(self) -> Prepared:
        if not self.source.runtime.converts:
            return self.source
        if isinstance(converted := backend_tasks.convert(self.source, self.tell), Failed):
            raise NotRunError(converted.reason)
        return as_sent(converted, Prepared, "what `convert` returns")

    @cached_property
    def examined(self) -> Findings:
        answer = backend_tasks.examine(self.prepared, self.batch, self.tell)
        if isinstance(answer, Failed):
            raise NotRunError(answer.reason)
        if objection := disclose.objection(self.prepared, answer.findings):
            raise NotRunError(objection)
        return answer.findings

    @cached_property
    def loaded(self) -> Loaded:
        """With the first feed bound, and one call made."""
        _ = self.examined
        return Loaded(self.backend, self.prepared, self.batch, self.tell)

    @property
    def session(self) -> Session:
        return self.loaded.first

    @property
    def findings(self) -> Findings:
        return disclose.merged(self.examined, self.session.findings())

    @property
    def precision(self) -> str:
        """That a report would give."""
        told = self.findings.computed_in
        if told and not precision.is_known(told):
            raise FaultError(f"it computes in {told!r}, which is no precision that reports know")
        return precision.narrowest(self.prepared.precision, told)

    def call_on(self, feed: int) -> Tensors:
        self.session.bind(self.files.feed(feed))()
        return kept(self.session.outputs())

    def judge(self, outputs: Sequence[Tensors], feeds: Sequence[int]) -> str | None:
        """What is wrong with them, by the check that a run makes."""
        right, orders = self.files.references(), self.files.orders
        # The other feeds' right answers set the tolerance.
        others = [feed for feed in range(len(orders)) if feed not in feeds]
        worst = worst_deviation(
            [right[feed] for feed in (*feeds, *others)],
            [*outputs, *(right[feed] for feed in others)],
            [orders[feed] for feed in (*feeds, *others)],
            self.precision,
        )
        if worst.passed:
            return None
        if worst.mismatch:
            return f"the output {worst.output} {worst.mismatch}"
        row = f"row {worst.row} of " * (self.batch > 1)
        return (
            f"{row}the output {worst.output} is off by {worst.error:.2g}, "
            f"where {self.precision} allows {worst.allowed:.2g}"
        )

    def require_right(self, remedy: str) -> None:
        feeds = range(len(self.files.orders))
        if problem := self.judge([self.call_on(feed) for feed in feeds], feeds):
            raise FaultError(f"{problem}; {remedy}")

    def require_usable(self) -> None:
        """For a check that says nothing of a backend that cannot load the model."""
        try:
            _ = self.loaded
        except Exception:
            raise SkipError("the model did not run") from None

    def close(self) -> None:
        if "loaded" in vars(self):
            self.loaded.close()


def kept(outputs: Tensors) -> Tensors:
    if not isinstance(outputs, dict):
        raise FaultError(f"`outputs` returned a {type(outputs).__name__}; return arrays by name")
    return {name: np.array(tensor) for name, tensor in outputs.items()}


def as_sent(value: object, kind: type[T], what: str) -> T:
    """A record checks its fields only as another process reads it."""
    try:
        if not isinstance(value, kind):
            raise TypeError(f"it is no {kind.__name__}")
        return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)
    except (TypeError, msgspec.ValidationError) as error:
        raise FaultError(f"{what} cannot go into a report: {error}") from None
