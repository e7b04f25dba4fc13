"""Names for results and soaks. Links hold them, so they must outlast every release."""

from __future__ import annotations

import functools

import msgspec

from accelbench.ranking.words import digest
from accelbench.report import Backend, Disclosure, Headline, Measurement, Report, Timing
from accelbench.soak_evidence import Strand
from accelbench.soak_report import SoakReport

# Fields that the first reports lack. Reading one fills in their defaults, which must not rename it.
_ADDED: dict[type, tuple[str, ...]] = {
    Timing: ("load_ns", "first_call_ns", "timer_gaps", "memory_seen"),
    Measurement: ("blocking",),
    Headline: ("blocking",),
    Backend: ("streams", "computed_in", "hardware", "self_timed"),
    Disclosure: (
        *("options", "steps", "precision_of_model", "precision_asked", "strict", "fusions"),
        *("replaced", "placement", "fallbacks", "browser", "output_error", "failures", "footprint"),
        *("artifacts", "untried"),
    ),
    Strand: ("disclosure",),
}


def result_id(report: Report, index: int) -> str:
    """The same in every copy of the report, and in one that was saved before its job ended."""
    return digest(_as_written([report.device, report.clock, report.results[index]]))


def soak_id(report: SoakReport) -> str:
    return digest(_as_written(report))


def _as_written(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        for name, default in _added_defaults(value.__class__).items():
            if fields[name] == default:
                del fields[name]
        return {name: _as_written(inner) for name, inner in fields.items()}
    if isinstance(value, list) and value and isinstance(value[0], msgspec.Struct):
        return list(map(_as_written, value))
    return value


@functools.cache
def _added_defaults(kind: type[msgspec.Struct]) -> dict[str, object]:
    return {
        one.name: one.default_factory() if callable(one.default_factory) else one.default
        for one in msgspec.structs.fields(kind)
        if one.name in _ADDED.get(kind, ())
    }
