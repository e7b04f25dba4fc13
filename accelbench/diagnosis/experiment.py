"""The one experiment that follows from the strongest finding, and whether its prediction held."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from accelbench.comparison import Comparison
from accelbench.diagnosis import trials
from accelbench.diagnosis_evidence import Case, CounterTrial
from accelbench.diagnosis_report import Experiment, Finding, Outcome

_LEAST_THRESHOLD_PERCENT, _UNKNOWN_THRESHOLD_PERCENT = 2.0, 5.0
_NAME_AN_OUTPUT = ("--report", "--trace")
_CALL, _FRAME = "a call's P50", "a frame's mean time"


class _Advice(NamedTuple):
    action: str
    part: float = 1.0  # Of the finding's share, that the action removes if all goes well.
    new_model: bool = False
    risk: str | None = None


_HALF = 0.5
_ADVICE = {
    "dominant_operator": _Advice(
        "Halve that operator's work, with fewer channels or a smaller input.", _HALF, True
    ),
    "workload": _Advice("Halve the model's work, with a smaller input or variant.", _HALF, True),
    "tiny_operators": _Advice(
        "Export the model with half as many of those operators: fuse chains of them, and fold "
        "what is constant.",
        _HALF,
        True,
    ),
    "layout_conversions": _Advice(
        "Export the model so that it keeps to one layout, the one that its operators take.",
        new_model=True,
    ),
    "precision_conversions": _Advice(
        "Export the model in one precision that this device computes in.", new_model=True
    ),
    "cpu_fallback": _Advice(
        "Replace the operators that the device lacks; `bench prune` rewrites many, and "
        "`bench cut` removes a head or a tail.",
        _HALF,
        True,
    ),
    "tiny_calls": _Advice("Run two items in each call: double --batches.", _HALF),
    "over_estimate": _Advice(
        "Measure with nothing else on the accelerator, and with the artifact that was estimated."
    ),
    "pre_processing": _Advice("Halve the pre-processing function's work, or its waiting.", _HALF),
    "post_processing": _Advice("Halve the post-processing function's work, or its waiting.", _HALF),
    "input_preparation": _Advice(
        "Halve the inputs' bytes, with a narrower type or a smaller size.", _HALF
    ),
    "output_readback": _Advice(
        "Halve the outputs' bytes: drop those that are not used, or reduce them in the model.",
        _HALF,
    ),
    "cpu_contention": _Advice(
        "Pause the other processes, or hold them to other cores with taskset.",
        risk="Their own work stops or slows, and a service may miss its deadlines.",
    ),
    "cpu_steal": _Advice(
        "Give this virtual machine cores of its own.",
        risk="The host's other guests lose them, and it may cost more.",
    ),
    "cpu_quota": _Advice(
        "Raise the CPU quota of its container or unit (docker's --cpus, systemd's CPUQuota).",
        risk="Whatever shares the machine gets less of it.",
    ),
    "throttling": _Advice(
        "Cool the board, with a fan or a heat sink; if a power limit throttles it, raise that.",
        risk="A higher power mode or trip point runs it hotter, and can overload its supply.",
    ),
    "under_voltage": _Advice(
        "Use a stronger supply and a shorter cable.",
        risk="Shut the board down first, or its file system may be damaged.",
    ),
    "low_clock": _Advice(
        "Set that clock's governor to performance, or choose a higher power mode.",
        risk="The board draws more and runs hotter, even when idle, until you set it back.",
    ),
    "memory_pressure": _Advice(
        "Free memory, by ending the largest process that you can do without.",
        risk="That process loses what it has not saved.",
    ),
    "shared_device": _Advice(
        "Pause whatever else uses that device.", risk="Its own work stops meanwhile."
    ),
}
_ADVICE["partitioned_graph"] = _ADVICE["cpu_fallback"]


def propose(case: Case, first: Finding, command: Sequence[str]) -> Experiment:
    again = _repeatable(command) or ["bench", "diagnose", case.model.name]
    if trial := _trial_for(case, first):
        return _measured(first, trial, again)
    advice, share = _ADVICE[first.kind], first.share_percent
    expected = None if share is None else -round(share * advice.part, 1)
    measure = f"{_FRAME} for each item" if first.kind == "tiny_calls" else _FRAME
    return Experiment(
        finding=first.kind,
        action=advice.action,
        change=None,
        measure=measure,
        expected_change_percent=expected,
        basis=f"not tried: {'half of' if advice.part == _HALF else 'all'} the time at stake",
        threshold_percent=_threshold(expected),
        check="The new diagnosis passes its check of the outputs"
        + (", and the new model is as accurate on your own data." if advice.new_model else "."),
        stop="After one new diagnosis. If it shows no gain, undo the change.",
        command=again,
        risk=advice.risk,
        null_reasons=dict.fromkeys(("expected_change_percent",), "the time at stake is not known")
        if expected is None
        else {},
    )


def outcome(proposed: Experiment, compared: Comparison | str) -> Outcome:
    """It held only if the whole interval is a gain. `compared` may be why there is nothing."""
    if isinstance(compared, str):
        detail = f"the comparison was not made: {compared}"
        return Outcome(held=None, change_percent=None, interval_percent=None, detail=detail)
    interval, needed = compared.interval_percent, -proposed.threshold_percent
    held, detail = None, compared.reason
    if compared.has_wrong_outputs or compared.outputs_agree is False:
        held, detail = False, "with the change, the outputs fail their check or do not agree"
    elif interval:
        low, high = interval
        held = True if high <= needed else False if low > needed else None
        detail = (
            f"P50 changed by {compared.change_percent:+.1f}% ({low:+.1f}% to {high:+.1f}%) in "
            f"{compared.pairs} new pairs, where {proposed.expected_change_percent:+.0f}% was "
            f"expected and {needed:g}% is a gain"
        )
    return Outcome(
        held=held,
        change_percent=compared.change_percent,
        interval_percent=interval,
        detail=detail,
        comparison=compared,
    )


def _trial_for(case: Case, first: Finding) -> CounterTrial | None:
    return next(
        (
            trial
            for trial in case.trials
            if trials.gain_percent(trial)
            and (trial.change == first.change or (trial.is_remedy and trials.is_work(first)))
        ),
        None,
    )


def _measured(first: Finding, trial: CounterTrial, again: list[str]) -> Experiment:
    expected = -round(trials.gain_percent(trial), 1)
    narrows = trial.change.setting == "precision" and trial.is_remedy
    return Experiment(
        finding=first.kind,
        action=f"Run with {trial.change}.",
        change=trial.change,
        measure=_CALL,
        expected_change_percent=expected,
        basis=f"a counter-trial of {len(trial.pairs)} pairs",
        threshold_percent=_threshold(expected),
        check="Both sides' outputs are right, and agree."
        + " Test the narrower model's accuracy on your own data too." * narrows,
        stop="When the comparison has a verdict, or has used its time. Keep the change only if "
        "its whole interval is a gain.",
        command=[*again, "--try"],
    )


def _repeatable(command: Sequence[str]) -> list[str]:
    """Without the flags by which a second run would write over the first one's files."""
    kept, words = [], iter(command)
    for word in words:
        if word in _NAME_AN_OUTPUT:
            next(words, None)
        elif word.partition("=")[0] not in (*_NAME_AN_OUTPUT, "--try", "--detach"):
            kept.append(word)
    return kept


def _threshold(expected_percent: float | None) -> float:
    if expected_percent is None:
        return _UNKNOWN_THRESHOLD_PERCENT
    return max(_LEAST_THRESHOLD_PERCENT, round(-expected_percent / 2))
