"""What a row carries of its result's disclosure."""

from __future__ import annotations

from collections.abc import Iterator

from accelbench.backend_findings import ELSEWHERE
from accelbench.backends.registry import KINDS
from accelbench.measure.disclose import counted
from accelbench.ranking.columns import Column
from accelbench.ranking.words import plain, shared
from accelbench.report import Footprint, Placement, Record, Result

COLUMNS = (
    Column(key="cpu_nodes", title="Nodes left on the CPU", better="lower"),
    Column(key="partitions", title="Partitions", better="lower"),
    Column(key="output_error", title="Output error", better="lower"),
    Column(key="tolerance_used_percent", title="Tolerance used", unit="%", better="lower"),
    Column(key="runtime_mb", title="Runtime", unit="MB", better="lower"),
    Column(key="model_mb", title="Model", unit="MB", better="lower"),
    Column(key="conversion_s", title="Conversion", unit="s", better="lower"),
    Column(key="load_s", title="Load", unit="s", better="lower"),
    Column(key="first_call_ms", title="First call", unit="ms", better="lower"),
)
_FOOTPRINT = [name for name in Footprint.__struct_fields__ if name != "null_reasons"]
_MOST_FALLBACKS, _MOST_OPERATORS = 3, 3
_UNSAID = "the report does not say"


class Disclosed(Record, frozen=True, kw_only=True):
    values: dict[str, float | None]  # By the keys of `COLUMNS`.
    null_reasons: dict[str, str]
    hardware: str
    computed_in: str | None  # Only where that is wider than the row's precision.
    fallbacks: list[str]
    failures: dict[str, int]


def disclosed_of(result: Result) -> Disclosed | None:
    """None for a report from before these figures."""
    told, backend = result.disclosure, result.backend
    if (footprint := told.footprint) is None:
        return None
    placement, worst = told.placement, told.output_error
    used = worst.used if worst else None
    values: dict[str, float | None] = {
        "cpu_nodes": sum(placement.cpu_operators.values()) if placement else None,
        "partitions": placement.partitions if placement else None,
        "output_error": worst.error if worst and worst.mismatch is None else None,
        "tolerance_used_percent": None if used is None else 100 * used,
        **{key: getattr(footprint, key) for key in _FOOTPRINT},
    }
    no_error = told.null_reasons.get("output_error")
    if worst:
        no_error = worst.mismatch or "no error is allowed"
    reasons = {
        **dict.fromkeys(("cpu_nodes", "partitions"), told.null_reasons.get("placement")),
        **dict.fromkeys(("output_error", "tolerance_used_percent"), no_error),
        **footprint.null_reasons,
    }
    return Disclosed(
        values=values,
        null_reasons=shared(
            {key: plain(reasons.get(key) or _UNSAID) for key in values if values[key] is None}
        ),
        hardware=plain(backend.chip),
        computed_in=backend.computed_in and plain(backend.computed_in),
        fallbacks=[plain(one) for one in told.fallbacks[:20]],
        failures={plain(kind): count for kind, count in told.failures.items()},
    )


def surprises(result: Result) -> list[str]:
    """Where a row's backend and precision alone would mislead."""
    return [plain(words) for words in _surprises(result)]


def _surprises(result: Result) -> Iterator[str]:
    backend, told = result.backend, result.disclosure
    if backend.chip == ELSEWHERE:
        yield "ran on another machine"
    elif backend.chip == "cpu" and _names_an_accelerator(result):
        yield "ran on the CPU"
    if told.placement and told.placement.cpu_operators:
        yield on_cpu(told.placement)
    elif told.footprint and result.headline and told.placement is None and backend.chip != "cpu":
        yield "not known where its nodes ran"
    yield from (f"fell back: {one}" for one in told.fallbacks[:_MOST_FALLBACKS])
    if told.browser and told.browser.software_adapter:
        yield "software GPU"
    if backend.precision and told.precision_asked not in (None, backend.precision):
        yield f"{told.precision_asked} was asked for"
    if backend.computed_in:
        yield f"computed in {backend.computed_in}"
    if any(one.precision_declared for one in told.artifacts):
        yield "precision as declared"
    if told.untried:
        yield "backend not yet run on hardware"


def on_cpu(placement: Placement) -> str:
    count, parts = sum(placement.cpu_operators.values()), placement.partitions
    return (
        f"{count} node{'s' * (count != 1)} on the CPU "
        f"({counted(placement.cpu_operators, _MOST_OPERATORS)}), "
        f"{parts} partition{'s' * (parts != 1)}"
    )


def _names_an_accelerator(result: Result) -> bool:
    """A plug-in's devices are not known here, so only its `cpu` is taken to mean the CPU."""
    backend = result.backend
    kind = KINDS.get(backend.name)
    device = kind.devices.get(backend.device) if kind else None
    return (device.hardware if device else backend.device) != "cpu"
