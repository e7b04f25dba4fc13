"""Findings of the class `runtime`: time that goes on how the backend runs the model."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from accelbench.diagnosis import figures, trials
from accelbench.diagnosis.system_findings import lost_to_others
from accelbench.diagnosis_evidence import Case, CounterTrial, Usage
from accelbench.diagnosis_report import Figure, Finding
from accelbench.measure import disclose
from accelbench.operator_evidence import SignKind

# Within the cores there are, a thread count that is a little off its best is no fault.
_LEAST_GAIN_WITHIN_CORES_PERCENT = 25.0
_LEAST_OWN_QUEUE_CORES = 0.5
_LEAST_UNTRIED_LAYOUT = 0.25  # A runtime changes layouts to gain more than that costs.
_LEAST_CALL_COST = 0.3
_OVER_ESTIMATE = 1.3
_QUIET_UNDER = 0.1
_OF_SIGN: dict[SignKind, tuple[str, str]] = {
    "cpu_fallback": ("backend", "Operators fall back to the CPU"),
    "partitioned_graph": ("backend", "The graph is cut into partitions"),
    "precision_conversions": ("precision", "The runtime converts between precisions"),
    "layout_conversions": ("extended", "The runtime converts between layouts"),
}


def runtime_findings(case: Case, call: float, timed: float) -> Iterator[Finding]:
    """`call` is the share of a frame in submit and wait, and `timed` in all that a trial times."""
    assert case.observation is not None
    usage = case.observation.usage
    # By what they test, so that a sign and its trial make one finding.
    tried = {_subject(one): one for one in case.trials if not one.is_remedy}
    told = set()
    for subject in dict.fromkeys(subject for subject, _ in _OF_SIGN.values()):
        if finding := _of_signs(case, subject, tried.get(subject), call, timed):
            told.add(subject)
            yield finding
    for subject, trial in tried.items():
        if subject not in told and _shows_a_fault(case, trial, usage):
            yield _of_trial(case, trial, usage, timed)
    yield from _untimed_fallback(case)
    # These two set times from different moments side by side, which only a quiet machine allows.
    if (lost_to_others(usage) or 0) < _QUIET_UNDER:
        yield from _call_cost(case, call)
        yield from _over_estimate(case, call)


def _subject(trial: CounterTrial) -> str:
    change = trial.change
    return "extended" if change.value == "extended" else change.key or change.setting


def _of_signs(
    case: Case, subject: str, trial: CounterTrial | None, call: float, timed: float
) -> Finding | None:
    kinds = [kind for kind, (own, _) in _OF_SIGN.items() if own == subject]
    signs = [one for one in trials.signs(case, *kinds) if not trials.is_in_model(case, one)]
    if not signs:
        return None
    largest, gain = signs[0], trials.gain_percent(trial) if trial else 0.0
    is_layout = largest.kind == "layout_conversions"
    if is_layout and not gain and (trial or largest.share < _LEAST_UNTRIED_LAYOUT):
        return None
    found = Finding(
        class_="runtime",
        kind=largest.kind,
        summary=_OF_SIGN[largest.kind][1],
        share_percent=100 * largest.share * call,
        evidence=list(map(figures.of_sign, signs)),
    )
    if trial and gain:
        evidence = [*found.evidence, figures.of_trial(trial)]
        return replace(found, share_percent=gain * timed, evidence=evidence, change=trial.change)
    return found


def _untimed_fallback(case: Case) -> Iterator[Finding]:
    """A backend may tell where its operators run, and not how long they take."""
    placement, analysis = case.disclosure.placement, case.operators
    is_timed = trials.signs(case, "cpu_fallback") or (analysis and analysis.profiling)
    if placement and placement.cpu_operators and not is_timed:
        text, count = f"{disclose.left_on_cpu(placement)}.", sum(placement.cpu_operators.values())
        yield Finding(
            class_="runtime",
            kind="cpu_fallback",
            summary=_OF_SIGN["cpu_fallback"][1],
            share_percent=None,
            evidence=[Figure(text=text, value=count, unit="nodes", source="window")],
            null_reasons={"share_percent": "its operators were not timed"},
        )


def _shows_a_fault(case: Case, trial: CounterTrial, usage: Usage) -> bool:
    if not (gain := trials.gain_percent(trial)):
        return False
    if not trials.is_about_sharing(trial):
        return True
    is_threads, is_quiet = trial.change.setting == "threads", not trials.was_disturbed(trial)
    if is_threads and case.backend.threads > case.usable_threads:
        return is_quiet or _own_queue_cores(usage) >= _LEAST_OWN_QUEUE_CORES
    saved_ms = min(pair.baseline_ms - pair.candidate_ms for pair in trial.pairs)
    is_large = gain >= _LEAST_GAIN_WITHIN_CORES_PERCENT and saved_ms >= figures.LEAST_MS
    return is_quiet and (is_large or not is_threads)


def _own_queue_cores(usage: Usage) -> float:
    """The waiting that other processes do not account for."""
    return (usage.waited_cores or 0) - (usage.other_cores or 0)


def _of_trial(case: Case, trial: CounterTrial, usage: Usage, timed: float) -> Finding:
    change, evidence = trial.change, [figures.of_trial(trial)]
    kind, summary = "setting", f"The {change.setting} {change.was} slows this model"
    if change.setting == "threads":
        kind, summary = "too_many_threads", f"{change.was} threads are too many"
        if (queued := _own_queue_cores(usage)) >= _LEAST_OWN_QUEUE_CORES:
            text = (
                f"On average {queued:.1f} of its threads waited behind the others, "
                f"with cores for {case.usable_threads}."
            )
            evidence.append(Figure(text=text, value=queued, unit="cores", source="window"))
    elif change.key:
        summary = f"The option {change.key}={change.was} slows this model"
    return Finding(
        class_="runtime",
        kind=kind,
        summary=summary,
        share_percent=trials.gain_percent(trial) * timed,
        evidence=evidence,
        change=change,
    )


def _call_cost(case: Case, call: float) -> Iterator[Finding]:
    """An accelerator's price for any call. On a CPU it is too small to be a fault."""
    analysis = case.operators
    if analysis is None or analysis.roofs is None or case.backend.chip == "cpu":
        return
    cost_ms = analysis.roofs.call_ms
    if cost_ms >= max(figures.LEAST_MS, _LEAST_CALL_COST * analysis.measured_ms):
        text = (
            f"A call that computes next to nothing takes {figures.ms(cost_ms)}, "
            f"and this model's {figures.ms(analysis.measured_ms)}."
        )
        yield Finding(
            class_="runtime",
            kind="tiny_calls",
            summary="Each call is too small for what it costs to make",
            share_percent=100 * min(1.0, cost_ms / analysis.measured_ms) * call,
            evidence=[Figure(text=text, value=cost_ms, unit="ms", source="profile")],
        )


def _over_estimate(case: Case, call: float) -> Iterator[Finding]:
    if case.operators is None or (vendor := case.operators.vendor) is None:
        return
    estimate_ms, measured_ms = vendor.estimate_ms, vendor.measured_ms
    if not (vendor.is_of_this_run and estimate_ms and measured_ms):
        return
    # The vendor's profile is of another moment, and no part of this call outlasts the whole.
    taken_ms = min(measured_ms, case.operators.measured_ms)
    if taken_ms >= _OVER_ESTIMATE * estimate_ms:
        text = (
            f"The accelerator's part takes {figures.ms(measured_ms)} by {vendor.measured_by}, "
            f"and the vendor's tool estimates {figures.ms(estimate_ms)}."
        )
        excess = (taken_ms - estimate_ms) / case.operators.measured_ms
        yield Finding(
            class_="runtime",
            kind="over_estimate",
            summary="The accelerator takes longer than its compiler estimates",
            share_percent=100 * excess * call,
            evidence=[Figure(text=text, value=estimate_ms, unit="ms", source="vendor")],
        )
