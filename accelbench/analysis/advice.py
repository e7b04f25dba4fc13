"""Warnings about a result, each with its remedy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from accelbench import wording
from accelbench.analysis import backend_advice, health_advice, power_advice
from accelbench.errors import one_line
from accelbench.graph.signature import SETS_THE_WORK
from accelbench.measure import rules, score
from accelbench.measure.conclude import headline_runs
from accelbench.report import Advice, Measurement, Result

# Two runs that are each this far off, in opposite directions, have totals 10% apart.
_NOISY_DEVIATION = 0.05
_SPARE_TIME = 1.2
_BUSY_CORES = 0.15
_BUSY_SHARE_OF_THREADS = 0.05


def advise(result: Result) -> list[Advice]:
    runs = [run for run in (*result.batches, *result.repeats) if run.evidence]
    found = (look(result, runs) for look in _LOOKS) if runs else ()
    return [advice for advice in found if advice]


def _wrong_output(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    wrong = [run for run in runs if run.status == "wrong_output"]
    if not wrong or wrong[0].check is None:
        return None
    return Advice(
        code="wrong_output",
        message=f"The answers were wrong at {_batches(wrong)}: {wrong[0].check.detail}.",
        remedy=_remedy_for_wrong_output(result),
    )


def _remedy_for_wrong_output(result: Result) -> str:
    if result.disclosure.precision_asked == "int8":
        return "Calibrate on typical data with --inputs, or use a wider --precision."
    if result.backend.name == "onnxruntime":
        return "Try --option optimization=basic, or another version of the runtime."
    built_for = result.disclosure.settings.get("built_for")
    if built_for and result.backend.chip == "cpu" and result.backend.device != built_for:
        return (
            f"The model was converted for {result.backend.device}, and this runtime is for "
            f"{built_for}: use --backend {result.backend.name}:{built_for}."
        )
    return "Check that the device is this machine's, or try another version of the runtime."


def _unchecked(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    unchecked = [run for run in runs if run.check is None]
    if not unchecked:
        return None
    why = unchecked[0].null_reasons["check"]
    return Advice(
        code="unchecked",
        message=f"The answers were not checked at {_batches(unchecked)}: {why}.",
        remedy="Confirm them another way before relying on these timings.",
    )


def _assumed_work(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    assumed = [
        f"{entry.name} ({entry.values.removesuffix(f'; {SETS_THE_WORK}')})"
        for entry in result.model.inputs
        if entry.values.endswith(SETS_THE_WORK)
    ]
    if not assumed:
        return None
    return Advice(
        code="assumed_work",
        message="How much work a call is depends on values that were made up: "
        f"{one_line(', '.join(assumed), 400)}.",
        remedy="Give real ones with --inputs, or set the input's `values` in the config.",
    )


def _guessed_batch(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    given = [f"{size} for {name}" for name, size in result.model.guessed_batch.items()]
    if not given:
        return None
    return Advice(
        code="guessed_batch",
        message=f"The given size {one_line(', '.join(given), 400)} was not used: its axis was "
        "taken for the batch, which the model does not mark.",
        remedy='If it is part of one item, set the input\'s `batch_axis` to "none" in the config.',
    )


def _other_baseline(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if result.reference is None or result.reference.model_sha256 in (None, result.model.sha256):
        return None
    return Advice(
        code="other_baseline",
        message="The baseline is another model file, so the score compares models as well.",
        remedy="To compare devices alone, measure the same file on each.",
    )


def _busy(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    allowed = max(
        _BUSY_CORES, _BUSY_SHARE_OF_THREADS * result.backend.threads * result.backend.streams
    )
    loads = [load for run in runs if (load := run.other_load_cores or 0) > allowed]
    if not loads:
        return None
    return Advice(
        code="busy_machine",
        message=f"The machine was busy: other work took up to {max(loads):.1f} cores "
        f"during {len(loads)} of {len(runs)} measurements.",
        remedy="Stop the other work (see `top`; on a VM it may be the host's) and run again.",
    )


def _noisy(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if result.headline is None or result.method.rate_hz:
        return None
    typical = score.measured(result.headline)
    # The sweep's window too: it came well before the repeats, and so shows a slow drift.
    same = [run for run in runs if run.batch == result.operating_point and run.status == "ok"]
    deviation = max(abs(score.relative_total(run, typical) - 1) for run in same)
    if deviation <= _NOISY_DEVIATION:
        return None
    return Advice(
        code="noisy",
        message="The machine was too noisy for a repeatable score: one process's own total "
        f"is {deviation:.0%} from the median.",
        remedy="Quiet the machine, or raise --repeats and --min-seconds.",
    )


def _few_samples(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    short = [run for run in headline_runs(result) if "p99" in run.undersampled]
    if not short:
        return None
    calls = min(sum(window.iterations for window in run.windows) for run in short)
    subject = "P99" if result.method.rate_hz else "P99, and so stability,"
    needed = rules.calls_needed(99)
    # More time, not more calls: that many calls of the largest batch could take an hour.
    slowest_s = max(run.batch / run.qps for run in short if run.qps)
    return Advice(
        code="few_samples",
        message=f"{subject} rests on as few as {wording.count(calls, 'call')}; it needs {needed}.",
        remedy=f"Run with --min-seconds {math.ceil(needed * slowest_s * _SPARE_TIME)}.",
    )


def _overloaded(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    rate_hz = result.method.rate_hz
    slow = [r for r in runs if rate_hz and r.latency_ms and r.latency_ms.mean * rate_hz >= 1000]
    if not slow:
        return None
    return Advice(
        code="overloaded",
        message=f"The device cannot keep up with {rate_hz:g} Hz at {_batches(slow)}, so the "
        "latency from the scheduled start grows for as long as the window lasts.",
        remedy="Lower --rate, or run without it to see the highest rate.",
    )


def _unsettled(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if all(run.evidence and run.evidence.timing.warmup_settled for run in headline_runs(result)):
        return None
    return Advice(
        code="unsettled",
        message="The latency was still changing when the warm-up ended.",
        remedy="Raise `warmup` in the config.",
    )


def _memory_lower_bound(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if all(run.evidence and run.evidence.timing.peak_was_tracked for run in runs):
        return None
    return Advice(
        code="memory_lower_bound",
        message="Memory is a lower bound: this system cannot reset a process's peak.",
        remedy="Run on Linux with /proc/self/clear_refs writable.",
    )


def _batches(runs: Sequence[Measurement]) -> str:
    return f"batch {', '.join(map(str, sorted({run.batch for run in runs})))}"


_LOOKS: tuple[Callable[[Result, Sequence[Measurement]], Advice | None], ...] = (
    _wrong_output,
    _unchecked,
    _assumed_work,
    _guessed_batch,
    _other_baseline,
    *backend_advice.LOOKS,
    *power_advice.LOOKS,
    *health_advice.LOOKS,
    _busy,
    _noisy,
    _overloaded,
    _few_samples,
    _unsettled,
    _memory_lower_bound,
)
