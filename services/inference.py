"""Measures or soaks one model at one batch size, and exits. Its memory is the result."""

from __future__ import annotations

import time
from pathlib import Path
from typing import NamedTuple

import zmq

from accelbench.backends import Runtime, Session, open_runtime
from accelbench.errors import one_line
from accelbench.host import own_memory
from accelbench.measure import loop, scratch, windows
from accelbench.messages import Failed, Measure, Measured, Message, Ready, Step, Sustain, Timings
from accelbench.report import Model
from accelbench.transport import Link
from accelbench.zoo.condense import as_checked

from .child import serve


class Loaded(NamedTuple):
    session: Session
    files: scratch.Scratch
    call: loop.Call
    first_call_s: float
    warmth: loop.Warmth


def work(supervisor: Link, task: Message) -> None:
    assert isinstance(task, (Measure, Sustain))
    own_memory.volunteer_for_oom_killer()
    runtime = open_runtime(task.backend.name)
    try:
        if isinstance(task, Measure):
            supervisor.send(measure(supervisor, task, runtime))
        else:
            sustain(supervisor, task, runtime)
    except Exception as error:
        supervisor.send(Failed(reason=runtime.failure(error)))


def load(supervisor: Link, task: Measure | Sustain, runtime: Runtime) -> Loaded:
    files = scratch.Scratch(task.prepared.scratch, task.prepared.model, task.batch)
    supervisor.send(Step(name="loading"))
    session = runtime.load(Path(task.prepared.path), task.backend)
    if Path(task.prepared.path).stat().st_mtime_ns != task.prepared.modified_ns:
        raise RuntimeError("the model's file has changed since it was hashed")
    started = time.monotonic()
    call = session.bind(files.feed(0))
    first_call_s = time.monotonic() - started

    expected_s = max(loop.WARMUP_LIMIT_S, task.warmup * first_call_s) + first_call_s
    supervisor.send(Step(name="warming up", expected_s=expected_s))
    return Loaded(session, files, call, first_call_s, loop.warm_up(call, task.warmup))


def sustain(supervisor: Link, task: Sustain, runtime: Runtime) -> None:
    from accelbench.soak.load import laps

    session, files, call, first_call_s, warmth = load(supervisor, task, runtime)
    call_s = warmth.typical_ns / 1e9
    supervisor.send(Measured(settings=session.settings(), call_s=call_s))
    # A lap may check every input, and may end with a call's whole period.
    extra_s = (len(files.orders) + 2) * first_call_s + (1 / task.rate_hz if task.rate_hz else 0)
    supervisor.send(Step(name="under load", expected_s=task.lap_ns / 1e9 + extra_s))
    for lap in laps(task, session, files, call, call_s):
        supervisor.send(lap)
    supervisor.send(Ready())


def measure(supervisor: Link, task: Measure, runtime: Runtime) -> Measured:
    aggregator = Link.connect(zmq.PUSH, task.aggregator)
    session, files, call, first_call_s, warmth = load(supervisor, task, runtime)
    call_s = warmth.typical_ns / 1e9

    plan = windows.Plan(
        task.batch, task.min_seconds, task.min_calls, task.guard_s, task.min_window_s, task.rate_hz
    )
    supervisor.send(Step(name="measuring", expected_s=plan.expected_s(call_s)))
    spans, timing = windows.measure(call, plan, warmth, own_memory.peak_bytes())
    aggregator.send(Timings(ticket=task.ticket, windows=spans, timing=timing))

    supervisor.send(Step(name="checking", expected_s=len(files.orders) * first_call_s))
    lost = save_outputs(session, files, task.prepared.model)
    return Measured(settings=session.settings(), call_s=call_s, outputs_lost=lost)


def save_outputs(session: Session, files: scratch.Scratch, model: Model) -> str | None:
    """For another process to judge. The first are those of the last call of the window."""
    for call in range(len(files.orders)):
        if call > 0:
            session.bind(files.feed(call))
        try:
            scratch.save(files.output_path(call), as_checked(model, session.outputs()))
        except Exception as error:  # A full disk, or a type that NumPy lacks: the timings stand.
            return f"the outputs could not be saved: {one_line(str(error))}"
    return None


if __name__ == "__main__":
    serve(work)
