"""The heavy work outside the windows. Each process does one task, and exits."""

from __future__ import annotations

import time
from pathlib import Path

import msgspec

from accelbench.backends import open_runtime
from accelbench.errors import InputError, one_line
from accelbench.host import own_memory
from accelbench.measure import preparation, scratch, verdict
from accelbench.messages import (
    Checked,
    CheckOutputs,
    Failed,
    ListOperators,
    Message,
    OperatorsRun,
    PrepareModel,
    Refused,
    SaveReference,
    Step,
    Survey,
    Surveyed,
)
from accelbench.report import Reason
from accelbench.transport import Link
from accelbench.zoo.digests import OnProgress
from accelbench.zoo.room import NoRoomError

from .child import serve

_TELL_EVERY_S = 0.5


class _Teller:
    """Only headway is told, since each message renews the deadline."""

    def __init__(self, supervisor: Link) -> None:
        self._supervisor = supervisor
        self._told, self._told_at = ("", 0.0), time.monotonic()

    def __call__(self, doing: str, done: float) -> None:
        is_due = time.monotonic() - self._told_at >= _TELL_EVERY_S or done == 0
        if is_due and (doing, done) != self._told:
            self._told, self._told_at = (doing, done), time.monotonic()
            self._supervisor.send(Step(name=doing, done=done))


def work(supervisor: Link, task: Message) -> None:
    own_memory.volunteer_for_oom_killer()
    try:
        supervisor.send(perform(task, _Teller(supervisor)))
    except NoRoomError as error:
        supervisor.send(Failed(reason=Reason(kind="oom", detail=str(error))))
    except InputError as error:
        supervisor.send(Refused(message=str(error)))
    except MemoryError as error:
        supervisor.send(Failed(reason=Reason(kind="oom", detail=one_line(repr(error)))))


def perform(task: Message, on_progress: OnProgress) -> Message:
    if isinstance(task, PrepareModel):
        return preparation.prepare(task.request, Path(task.scratch), on_progress)
    if isinstance(task, CheckOutputs):
        return verdict.check_outputs(task.prepared, task.batch, task.threads)
    if isinstance(task, SaveReference):
        why_not = verdict.save_reference(task.prepared, task.batch, task.threads)
        return Checked(deviation=None, why_not=why_not)
    if isinstance(task, Survey):
        from accelbench import environment

        return Surveyed(json=msgspec.json.encode(environment.look(task.power, task.device_name)))
    assert isinstance(task, ListOperators)
    files = scratch.Scratch(task.prepared.scratch, task.prepared.model, task.batch)
    operators = open_runtime(task.backend.name).operators_run(
        Path(task.prepared.path), task.backend, files.feed(0), files.folder
    )
    return OperatorsRun(operators=operators)


if __name__ == "__main__":
    serve(work)
