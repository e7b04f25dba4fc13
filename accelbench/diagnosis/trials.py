"""Which settings are worth a counter-trial, when one has gone far enough, and what it shows."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from accelbench.backends.registry import KINDS
from accelbench.diagnosis_evidence import Case, Change, Conditions, CounterTrial, Pair
from accelbench.diagnosis_report import Finding
from accelbench.job import BackendChoice
from accelbench.operator_evidence import Sign, SignKind
from accelbench.toolchains import places

OWN_WORK = ("dominant_operator", "workload")
PAIRS = 3
LEAST_GAIN_PERCENT = 10.0
SHARED_FROM_CORES = 0.15  # Well over what accelbench's own onlookers take.

_LEAST_IN_EVERY_PAIR_PERCENT = 5.0
_LEAST_SIGN = 0.1
_MOST_OPTIONS = 3
_CHOOSE_THE_CHIP = ("device_type", "backend_type", "MLComputeUnits")
_ONNX_NAMES = {"Convert": "Cast", "Permute": "Transpose", "FakeQuantize": "QuantizeLinear"}
_ON_THE_CPU = "onnxruntime:cpu"
_QUANTISED = ("Conv", "MatMul", "Gemm")
_MOST_QUANTISED_MB = 32  # Calibrating a larger model takes longer than the whole diagnosis.


def suspects(case: Case, choice: BackendChoice) -> Iterator[Change]:
    """Settings that may be the cause. None is a finding until its trial says so."""
    threads, usable = case.backend.threads, case.usable_threads
    if threads > usable or (threads > 1 and case.backend.chip == "cpu"):
        fewer = usable if threads > usable else threads // 2
        yield Change(setting="threads", was=str(threads), value=str(fewer))
    options = KINDS[choice.name].options_of(choice) if choice.name in KINDS else {}
    altered = [
        Change(setting="option", key=key, was=choice.options[key], value=option.default)
        for key, option in options.items()
        if option.words and option.default and key not in _CHOOSE_THE_CHIP
        if choice.options.get(key, option.default) != option.default
    ]
    yield from altered[:_MOST_OPTIONS]
    if case.disclosure.artifacts:  # The rest would need another one.
        return
    if choice.precision not in (None, "fp32") and case.disclosure.precision_of_model == "fp32":
        yield Change(setting="precision", was=choice.precision or "", value="fp32")
    if choice.label == _ON_THE_CPU:
        # Only its highest level changes layouts.
        if choice.options["optimization"] == "all" and _is_large(case, "layout_conversions"):
            yield Change(setting="option", key="optimization", was="all", value="extended")
    elif choice.name == "onnxruntime" and _is_large(case, "cpu_fallback", "partitioned_graph"):
        yield Change(setting="backend", was=choice.label, value=_ON_THE_CPU)


def remedy(case: Case, choice: BackendChoice, first: Finding) -> Change | None:
    """What might hurry the model's own work, at the price of cores or of precision."""
    if not is_work(first) or case.operators is None:
        return None
    threads, usable = case.backend.threads, case.usable_threads
    if case.backend.chip == "cpu" and threads < usable:
        return Change(setting="threads", was=str(threads), value=str(usable))
    if choice.name not in KINDS or case.backend.precision != "fp32" or case.disclosure.artifacts:
        return None
    device, footprint = KINDS[choice.name].device(choice), case.disclosure.footprint
    if case.backend.chip != "cpu" and "fp16" in (*device.computes, *device.reads):
        return Change(setting="precision", was="fp32", value="fp16")
    slowest = case.operators.types[0].operator if case.operators.types else ""
    is_small = footprint is not None and (footprint.model_mb or 0) <= _MOST_QUANTISED_MB
    if "int8" in device.reads and is_small and any(name in slowest for name in _QUANTISED):
        return Change(setting="precision", was="fp32", value="int8")
    return None


def changed(choice: BackendChoice, change: Change) -> BackendChoice:
    if change.setting == "threads":
        return replace(choice, threads=int(change.value), threads_given=True)
    if change.setting == "precision":
        return replace(choice, precision=change.value)
    if change.key:
        return replace(choice, options=choice.options | {change.key: change.value})
    name, _, device = change.value.partition(":")
    setup = KINDS[choice.name].device(choice).setup
    is_providers_own = setup is not None and choice.python == str(places.python(setup))
    return replace(
        choice,
        name=name,
        device=device,
        options={key: choice.options[key] for key in KINDS[name].options},
        python=None if is_providers_own else choice.python,
    )


def void(change: Change, why: str) -> CounterTrial:
    return CounterTrial(change=change, null_reasons=dict.fromkeys(("change_percent", "check"), why))


def is_work(finding: Finding) -> bool:
    """Whether it tells where the model's own work goes, and not of a loss."""
    return finding.kind in OWN_WORK


def signs(case: Case, *kinds: SignKind) -> list[Sign]:
    """The largest first."""
    return [one for one in (case.operators.signs if case.operators else ()) if one.kind in kinds]


def is_in_model(case: Case, sign: Sign) -> bool:
    """Whether the slowest of these conversions are the user's file's own, and not added to it."""
    told = case.disclosure
    was_narrowed = told.precision_asked not in (None, told.precision_of_model)
    if not sign.kind.endswith("conversions") or (was_narrowed and "precision" in sign.kind):
        return False
    assert case.operators is not None
    slowest = sign.operators[0].rpartition("(")[2].rstrip(")")
    ran = sum(one.count for one in case.operators.types if one.operator == slowest)
    return 2 * (told.operators_in_model or {}).get(_ONNX_NAMES.get(slowest, slowest), 0) > ran


def unlike(first: Conditions, second: Conditions) -> str | None:
    """Why their times must not be compared, if they must not."""
    ours, theirs = asdict(first), asdict(second)
    differing = [f"{key} ({ours[key]}, {theirs[key]})" for key in ours if ours[key] != theirs[key]]
    return f"the two differ in {' and '.join(differing)}" if differing else None


def is_promising(pairs: Sequence[Pair]) -> bool:
    """One pair without a gain ends a trial, so a setting that is right costs little time."""
    return all(_change_percent(pair) <= -_LEAST_IN_EVERY_PAIR_PERCENT for pair in pairs)


def change_percent(pairs: Sequence[Pair]) -> float:
    return statistics.median(map(_change_percent, pairs))


def gain_percent(trial: CounterTrial) -> float:
    """Zero unless every one of enough pairs gained, and the outputs were not found wrong."""
    gain = -(trial.change_percent or 0.0)
    is_wrong = trial.check is not None and not trial.check.passed
    is_shown = len(trial.pairs) >= PAIRS and is_promising(trial.pairs) and not is_wrong
    return gain if is_shown and gain >= LEAST_GAIN_PERCENT else 0.0


def is_about_sharing(trial: CounterTrial) -> bool:
    """Fewer threads, or another way of waiting, also gain when others have the cores."""
    change = trial.change
    return not trial.is_remedy and (change.setting == "threads" or change.key == "spinning")


def was_disturbed(trial: CounterTrial) -> bool:
    """A system that does not tell of other load may have had some."""
    others = [SHARED_FROM_CORES if p.other_cores is None else p.other_cores for p in trial.pairs]
    return statistics.median(others) >= SHARED_FROM_CORES


def _change_percent(pair: Pair) -> float:
    return 100 * (pair.candidate_ms / pair.baseline_ms - 1)


def _is_large(case: Case, *kinds: SignKind) -> bool:
    return any(
        one.share >= _LEAST_SIGN and not is_in_model(case, one) for one in signs(case, *kinds)
    )
