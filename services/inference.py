"""Runs one model at one batch size, for any kind of job, and exits. Its memory is the result."""

from __future__ import annotations

import os

import zmq
from msgspec.structs import replace

from accelbench.backend_findings import Findings
from accelbench.backends.base import Backend
from accelbench.backends.registry import open_backend
from accelbench.errors import InputError, one_line
from accelbench.host import cpus, own_memory
from accelbench.measure import loop, scratch, windows
from accelbench.measure.loaded import Loaded
from accelbench.messages import (
    Answer,
    Failed,
    Measure,
    Measured,
    Message,
    Notice,
    Observe,
    Observed,
    Prepared,
    Ready,
    Refused,
    Slice,
    Sliced,
    Step,
    Sustain,
    TakeTurns,
    Timings,
)
from accelbench.report import Model
from accelbench.transport import Link
from accelbench.zoo.condense import as_checked

from .child import serve


def work(supervisor: Link, task: Message) -> None:
    assert isinstance(task, (Measure, Sustain, TakeTurns, Answer, Observe))
    own_memory.volunteer_for_oom_killer()
    if isinstance(task, TakeTurns) and task.cpus:
        os.sched_setaffinity(0, task.cpus)  # Before the runtime is imported: some keep the mask.
    backend = open_backend(task.prepared.runtime.backend)
    try:
        if isinstance(task, Measure):
            supervisor.send(measure(supervisor, task, *load(supervisor, task, backend)))
        elif isinstance(task, TakeTurns):
            take_turns(supervisor, task, backend)
        elif isinstance(task, Answer):
            supervisor.send(answer(supervisor, task, backend))
        elif isinstance(task, Observe):
            supervisor.send(observe(supervisor, task, backend))
        else:
            sustain(supervisor, task, backend)
    except Exception as error:
        supervisor.send(Failed(reason=backend.failure(error)))


def load(
    supervisor: Link, task: Measure | Sustain | TakeTurns, backend: Backend
) -> tuple[Loaded, loop.Warmth]:
    loaded = _load_cold(supervisor, task.prepared, task.batch, backend)
    supervisor.send(_warming_up(task.warmup, _slowest_call_s(loaded)))
    return loaded, loaded.warm_up(task.warmup)


def sustain(supervisor: Link, task: Sustain, backend: Backend) -> None:
    from accelbench.soak.load import laps

    loaded, warmth = load(supervisor, task, backend)
    call_s = warmth.typical_ns / 1e9
    findings = loaded.first.findings()
    supervisor.send(Measured(findings=findings, self_timed=loaded.is_self_timed, call_s=call_s))
    # A lap may check every input, and may end with a call's whole period.
    extra_s = (len(loaded.files.orders) + 2) * _slowest_call_s(loaded)
    extra_s += 1 / task.rate_hz if task.rate_hz else 0
    supervisor.send(Step(name="under load", expected_s=task.lap_ns / 1e9 + extra_s))
    for lap in laps(task, loaded, call_s):
        supervisor.send(lap)
    loaded.close()
    supervisor.send(Ready())


def take_turns(supervisor: Link, task: TakeTurns, backend: Backend) -> None:
    from accelbench.comparing.slices import Slicer

    loaded, warmth = load(supervisor, task, backend)
    call_s, findings = warmth.typical_ns / 1e9, loaded.first.findings()
    slicer = Slicer(loaded)
    supervisor.send(Measured(findings=findings, self_timed=loaded.is_self_timed, call_s=call_s))
    while isinstance(asked := supervisor.receive(), Slice):
        supervisor.send(Sliced(histogram=slicer.time(asked.least_ns, asked.lead_in_s)))
    del slicer  # Its stamps are not the model's memory.
    if isinstance(asked, Measure):
        supervisor.send(measure(supervisor, asked, loaded, warmth))
    else:
        loaded.close()
        supervisor.send(Ready())


def measure(supervisor: Link, task: Measure, loaded: Loaded, warmth: loop.Warmth) -> Measured:
    aggregator = Link.connect(zmq.PUSH, task.aggregator)
    call_s = warmth.typical_ns / 1e9

    plan = windows.Plan(
        task.batch, task.min_seconds, task.min_calls, task.guard_s, task.min_window_s, task.rate_hz
    )
    supervisor.send(Step(name="measuring", expected_s=plan.expected_s(call_s)))
    load_peak = own_memory.peak_bytes()
    timer = loaded.timer(plan.capacity(call_s), plan.rate_hz)
    spans, timing = windows.measure(timer, plan, warmth, load_peak)
    findings = loaded.first.findings()
    timing = replace(
        timing,
        load_ns=loaded.load_ns,
        first_call_ns=loaded.first_call_ns,
        memory_seen=_is_memory_ours(findings),
    )
    aggregator.send(Timings(ticket=task.ticket, windows=spans, timing=timing))

    expected_s = len(loaded.files.orders) * _slowest_call_s(loaded)
    supervisor.send(Step(name="checking", expected_s=expected_s))
    lost = save_outputs(loaded, task.prepared.model)
    loaded.close()
    return Measured(
        findings=findings, self_timed=loaded.is_self_timed, call_s=call_s, outputs_lost=lost
    )


def answer(supervisor: Link, task: Answer, backend: Backend) -> Measured:
    loaded = _load_cold(supervisor, task.prepared, task.batch, backend)
    call_s, findings = _slowest_call_s(loaded), loaded.first.findings()
    supervisor.send(Step(name="checking", expected_s=len(loaded.files.orders) * call_s))
    lost = save_outputs(loaded, task.prepared.model)
    loaded.close()
    return Measured(
        findings=findings, self_timed=loaded.is_self_timed, call_s=call_s, outputs_lost=lost
    )


def observe(supervisor: Link, task: Observe, backend: Backend) -> Observed | Refused:
    from accelbench.diagnosis import observe as window
    from accelbench.diagnosis.frames import Frames

    allowed, plan = sorted(cpus.allowed_cpus()), task.plan
    loaded = _load_cold(supervisor, task.prepared, task.batch, backend)
    try:
        if plan.preprocess or plan.postprocess:
            os.chdir(backend.choice.working_dir)  # The user's, for the files that they open.
        frames = Frames(loaded, plan.preprocess, plan.postprocess)
        first_s = sum(int(times.sum()) for times in frames.time(0).values()) / 1e9
        supervisor.send(_warming_up(task.warmup, first_s))
        warmth = window.warm_up(frames, task.warmup)
        frame_s = warmth.typical_ns / 1e9
        expected_s = max(plan.seconds, task.min_calls * frame_s) + frame_s
        supervisor.send(Step(name="watching", expected_s=expected_s))
        seen = window.observe(loaded, frames, warmth, plan, task.min_calls)
    except InputError as error:
        return Refused(message=str(error))
    findings = loaded.first.findings()
    loaded.close()
    measured = Measured(findings=findings, self_timed=loaded.is_self_timed, call_s=frame_s)
    return Observed(measured=measured, observation=seen, cpus=allowed)


def save_outputs(loaded: Loaded, model: Model) -> str | None:
    """For another process to judge. The first are those of the last call of the window."""
    for index, outputs in enumerate(loaded.outputs_to_check()):
        try:
            scratch.save(loaded.files.output_path(index), as_checked(model, outputs()))
        except Exception as error:  # A full disk, or a type that NumPy lacks: the timings stand.
            return f"the outputs could not be saved: {one_line(str(error))}"
    return None


def _load_cold(supervisor: Link, prepared: Prepared, batch: int, backend: Backend) -> Loaded:
    supervisor.send(Step(name="loading"))
    return Loaded(backend, prepared, batch, lambda text: supervisor.send(Notice(text=text)))


def _warming_up(least_calls: int, first_call_s: float) -> Step:
    expected_s = max(loop.WARMUP_LIMIT_S, least_calls * first_call_s) + first_call_s
    return Step(name="warming up", expected_s=expected_s)


def _slowest_call_s(loaded: Loaded) -> float:
    """Streams may share one core."""
    return loaded.first_call_ns / 1e9 * len(loaded.sessions)


def _is_memory_ours(findings: Findings) -> bool:
    return "memory" not in findings.unknown


if __name__ == "__main__":
    serve(work)
