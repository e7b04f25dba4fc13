"""Warnings about a result, each with its remedy."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Callable, Sequence

from accelbench.measure import align, health, rules, score
from accelbench.measure.channels import SAMPLED, TOTAL
from accelbench.measure.conclude import scored_runs
from accelbench.measure.power_source import METER_CHANNELS, NO_SOURCE, TURNED_OFF, widest_first
from accelbench.report import Advice, Measurement, Result

# Two runs that are each this far off, in opposite directions, have totals 10% apart.
_NOISY_DEVIATION = 0.05
_SPARE_TIME = 1.2
_BUSY_CORES = 0.15
_BUSY_SHARE_OF_THREADS = 0.05
_SOURCES_DISAGREE = 0.2
_FEWEST_CHANGES, _ROUGH_POWER = 2, 0.05
_COOL_IT = "Add a heatsink or a fan, check the power supply, and run again."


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
        remedy="Try --option optimization=basic, or another version of the runtime.",
    )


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


def _other_baseline(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if result.reference is None or result.reference.model_sha256 in (None, result.model.sha256):
        return None
    return Advice(
        code="other_baseline",
        message="The baseline is another model file, so the score compares models as well.",
        remedy="To compare devices alone, measure the same file on each.",
    )


def _power(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    missed = [run.null_reasons["power"] for run in runs if run.power is None]
    if not missed or missed[0] == TURNED_OFF:
        return None
    if missed[0].startswith(NO_SOURCE):
        return Advice(
            code="no_power",
            message="No power source covers this run, so it "
            + (
                "has no energy figure."
                if result.method.rate_hz
                else "is scored without efficiency."
            ),
            remedy=_how_to_get_power(missed[0]),
        )
    return Advice(
        code="power_lost",
        message=f"Power is missing for {len(missed)} of {len(runs)} measurements: {missed[0]}.",
        remedy="Try the source with `bench env --check-power`, with the same meter if any.",
    )


def _how_to_get_power(reason: str) -> str:
    causes = reason.removeprefix(NO_SOURCE).strip().removeprefix("(").removesuffix(")")
    return f"Cause: {causes}. --power-command takes any line that prints watts."


def _narrower_scope(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    power = next((run.power for run in runs if run.power), None)
    ranked = widest_first(result.channels, result.backend.device)
    if power is None or power.source in (*METER_CHANNELS, TOTAL) or not ranked:
        return None
    if ranked[0].scope == power.scope:
        return None
    return Advice(
        code="narrower_scope",
        message=f"Power is of scope {power.scope}, as {ranked[0].name} did not work at the start.",
        remedy="`bench env` says why.",
    )


def _doubtful_power(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    """Only the first doubt, since each would bring the later ones with it."""
    powers = [run.power for run in runs if run.power]
    if not powers:
        return None
    source = powers[0].source
    answers = [power.joules_per_item_above_idle is not None for power in powers if power.idle_w]
    if answers and 2 * sum(answers) <= len(answers):
        return Advice(
            code="power_unchanged",
            message=f"{source} did not read clearly more under load than at idle, so it may be "
            "frozen, slow, too coarse, or metering something else.",
            remedy="Try it with `bench env --check-power`.",
        )
    is_untimed = any(one.name == source and not align.is_known(one) for one in result.channels)
    if is_untimed and any(map(_seldom_changed, runs)):
        return Advice(
            code="power_still",
            message=f"{source} hardly changed within a window, so it may be slower than the "
            "windows allow for.",
            remedy="Put in the config the lag and averaging that `bench env --check-power` finds.",
        )
    shares = [one.uncertainty.mean_w / one.mean_w for one in powers if one.uncertainty]
    if shares and (share := statistics.median(shares)) > _ROUGH_POWER:
        return Advice(
            code="power_rough",
            message=f"Power, and so efficiency, is uncertain by {share:.0%}.",
            remedy="Raise --min-seconds, or use a meter with finer steps.",
        )
    return None


def _seldom_changed(run: Measurement) -> bool:
    trace = run.evidence.power if run.evidence else None
    return trace is not None and any(
        sum(one != other for one, other in itertools.pairwise(series.values)) < _FEWEST_CHANGES
        for series in trace.per_window
    )


def _power_mismatch(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    for run in runs:
        for name, reading in run.sensors.items():
            counted, other = reading.mean, run.sensors.get(name + SAMPLED)
            sampled = other.mean if other else None
            if counted and sampled and abs(counted / sampled - 1) > _SOURCES_DISAGREE:
                return Advice(
                    code="power_mismatch",
                    message=f"The energy counter of {name} gives {counted:.1f} W, and its power "
                    f"reading {sampled:.1f} W. The counter is the one that is used.",
                    remedy="Confirm it with a meter.",
                )
    return None


def _throttled(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if symptom := _first_symptom(result, "throttled"):
        return Advice(
            code="throttled", message=f"The device was throttled: {symptom}.", remedy=_COOL_IT
        )
    if suspicion := health.suspicion(result):
        return Advice(
            code="throttled",
            message=f"The device may have been throttled or capped: {suspicion}.",
            remedy="Check the cooling, the power mode and the cpufreq governor.",
        )
    return None


def _under_voltage(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    if not (symptom := _first_symptom(result, "under_voltage")):
        return None
    return Advice(
        code="under_voltage",
        message=f"The device was short of voltage: {symptom}.",
        remedy="Use a stronger supply and a short, thick cable, and run again.",
    )


def _first_symptom(result: Result, kind: str) -> str | None:
    return next((one.detail for one in result.health.symptoms if one.kind == kind), None)


def _not_cooled(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    waits = [wait for run in runs if run.evidence and (wait := run.evidence.cool_down)]
    if not (failed := [wait for wait in waits if not wait.cooled]):
        return None
    worst = max(failed, key=lambda wait: wait.excess_c or 0)
    if worst.excess_c is None:
        return Advice(
            code="not_cooled",
            message="There was no cool-down, since no temperature could be read.",
            remedy="`bench env` says why.",
        )
    return Advice(
        code="not_cooled",
        message=f"{len(failed)} of {len(waits)} measurements began warm, with {worst.channel} "
        f"up to {worst.excess_c:.0f} C above its start.",
        remedy="Raise --cool-down.",
    )


def _busy(result: Result, runs: Sequence[Measurement]) -> Advice | None:
    allowed = max(_BUSY_CORES, _BUSY_SHARE_OF_THREADS * result.backend.threads)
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
    short = [run for run in _scored(result) if "p99" in run.undersampled]
    if not short:
        return None
    calls = min(sum(window.iterations for window in run.windows) for run in short)
    subject = "P99" if result.method.rate_hz else "P99, and so stability,"
    needed = rules.calls_needed(99)
    # More time, not more calls: that many calls of the largest batch could take an hour.
    slowest_s = max(run.batch / run.qps for run in short if run.qps)
    return Advice(
        code="few_samples",
        message=f"{subject} rests on as few as {calls} calls; it needs {needed}.",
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
    if all(run.evidence and run.evidence.timing.warmup_settled for run in _scored(result)):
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


def _scored(result: Result) -> list[Measurement]:
    point = next((run for run in result.batches if run.batch == result.operating_point), None)
    return scored_runs(result, point) if point else []


def _batches(runs: Sequence[Measurement]) -> str:
    return f"batch {', '.join(map(str, sorted({run.batch for run in runs})))}"


_LOOKS: tuple[Callable[[Result, Sequence[Measurement]], Advice | None], ...] = (
    _wrong_output,
    _unchecked,
    _other_baseline,
    _power,
    _narrower_scope,
    _doubtful_power,
    _power_mismatch,
    _under_voltage,
    _throttled,
    _not_cooled,
    _busy,
    _noisy,
    _overloaded,
    _few_samples,
    _unsettled,
    _memory_lower_bound,
)
