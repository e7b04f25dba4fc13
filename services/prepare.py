"""The heavy work outside the windows. Each process does one task, and exits.

A backend's tasks run in its own interpreter, which may lack onnx, so the others import late.
"""

from __future__ import annotations

import time
from pathlib import Path

import msgspec

from accelbench import messages as m
from accelbench.errors import InputError, one_line
from accelbench.host import own_memory
from accelbench.measure import backend_tasks
from accelbench.report import Reason
from accelbench.transport import Link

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
            self._supervisor.send(m.Step(name=doing, done=done))

    def notice(self, text: str) -> None:
        self._supervisor.send(m.Notice(text=text))


def work(supervisor: Link, task: m.Message) -> None:
    own_memory.volunteer_for_oom_killer()
    try:
        supervisor.send(perform(task, _Teller(supervisor)))
    except InputError as error:
        supervisor.send(m.Refused(message=str(error)))
    except MemoryError as error:
        supervisor.send(m.Failed(reason=Reason(kind="oom", detail=one_line(repr(error)))))


def perform(task: m.Message, teller: _Teller) -> m.Message:
    if isinstance(task, m.Identify):
        return backend_tasks.identify(task.backend, task.artifacts)
    if isinstance(task, m.Convert):
        return backend_tasks.convert(task.prepared, teller.notice)
    if isinstance(task, m.Examine):
        return backend_tasks.examine(task.prepared, task.batch, teller.notice)
    if isinstance(task, m.CountOperators):
        from accelbench.diagnosis.operators import counting

        return m.OperatorsCounted(plan=counting.plan(task.prepared, task.batch))
    if isinstance(task, m.StudyOperators):
        return _study_operators(task, teller)
    if isinstance(task, m.PrepareModel):
        from accelbench import preparation

        request = task.request
        runtime = task.runtime or backend_tasks.identify(request.backend, request.artifacts)
        return preparation.prepare(request, runtime, Path(task.scratch), teller)
    if isinstance(task, m.Survey):
        from accelbench import environment

        found = environment.look(task.power, task.device_name, task.interpreters, task.runners)
        return m.Surveyed(json=msgspec.json.encode(found))
    if isinstance(task, m.CompareOutputs):
        from accelbench.comparing import agreement

        return agreement.judge(task)
    from accelbench.measure import verdict

    if isinstance(task, m.CheckOutputs):
        return verdict.check_outputs(task.prepared, task.batch, task.threads, task.precision)
    assert isinstance(task, m.SaveReference)
    why_not = verdict.save_reference(task.prepared, task.batch, task.threads)
    return m.Checked(deviation=None, why_not=why_not)


def _study_operators(task: m.StudyOperators, teller: _Teller) -> m.OperatorsStudied:
    from accelbench.diagnosis.operators.study import study

    analysis = study(
        task.prepared,
        task.batch,
        task.plan,
        measured_ms=task.measured_ms,
        findings=task.findings,
        vendor=task.vendor,
        step=teller,
        tell=teller.notice,
    )
    return m.OperatorsStudied(analysis=analysis)


if __name__ == "__main__":
    serve(work)
