"""Evidence of a cause in the operators' times, each with its share of the call."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelbench import wording
from accelbench.backend_findings import Executed, Operand
from accelbench.diagnosis.operators import costs, roofline
from accelbench.operator_evidence import Operator, Profiling, Roofs, Sign, SignKind

LEAST_SHARE = 0.02
_DOMINANT_SHARE, _DOMINANT_LEAD = 0.3, 2
_MANY = 100
_TINY_MS, _TINY_DISPATCHES = 0.005, 10
_TICK_MS = 0.001  # Of both runtimes' profilers, which round down.
_LARGE_BYTES, _GROWTH = 2**20, 4
_MOST_NAMED = 5
_COPIES = ("MemcpyFromHost", "MemcpyToHost")
_LAYOUT = ("Transpose", "Permute", "Reorder", "ReorderInput", "ReorderOutput")
_PRECISION = (
    *("Cast", "Convert", "FakeQuantize"),
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
)


class _Ran(NamedTuple):
    executed: Executed
    row: Operator


def find(
    executed: Sequence[Executed],
    rows: Sequence[Operator],
    profiling: Profiling,
    roofs: Roofs | None,
    outputs: Sequence[Operand],
) -> list[Sign]:
    ran = list(itertools.starmap(_Ran, zip(executed, rows, strict=True)))
    seen = _Seen(ran, profiling, roofs)
    found = [
        *seen.fallback(),
        *seen.partitions(),
        *seen.conversions("layout_conversions", _LAYOUT, "change a tensor's layout"),
        *seen.conversions("precision_conversions", _PRECISION, "change a tensor's type"),
        *seen.large_outputs(outputs),
        *seen.dominant(),  # After those, since it is the sign of what none of them explains.
        *seen.tiny(),
    ]
    return strongest_first(found)


def strongest_first(found: Sequence[Sign]) -> list[Sign]:
    return sorted((one for one in found if one.share >= LEAST_SHARE), key=lambda one: -one.share)


def of_the_call(time_ms: float, call_ms: float) -> str:
    return f"{_ms(time_ms)} of a call of {_ms(call_ms)}"


class _Seen:
    def __init__(self, ran: Sequence[_Ran], profiling: Profiling, roofs: Roofs | None) -> None:
        self._ran, self._profiling, self._roofs = ran, profiling, roofs
        self._timed = [one.row for one in ran if one.row.time_ms is not None]
        self._explained: set[int] = set()

    def fallback(self) -> Iterator[Sign]:
        if left := [row for row in self._timed if row.fell_back]:
            count = wording.count(len(left), "operator")
            what = f"{count} ran on the CPU's own kernels ({_kinds(left)})"
            yield self._sign("cpu_fallback", left, what)

    def partitions(self) -> Iterator[Sign]:
        """At stake is what lies between them, and the cost of entering each beyond the first."""
        computing = (one.row for one in self._ran if one.row.operator not in _COPIES)
        stretches = [list(own) for _, own in itertools.groupby(computing, lambda r: r.fell_back)]
        on_device = [own for own in stretches if not own[0].fell_back]
        if len(on_device) < 2:
            return
        between = [row for own in stretches[1:-1] for row in own if row.fell_back]
        copies = [row for row in self._timed if row.operator in _COPIES]
        entry_ms = self._roofs.call_ms if self._roofs else 0
        entries_ms = sum(min(entry_ms, _time_ms(own)) for own in on_device[1:])
        what = f"The graph runs in {len(on_device):,} partitions, split by {_kinds(between)}"
        parts = "Those operators, the copies and entering each partition"
        time_ms = _time_ms([*between, *copies]) + entries_ms
        yield self._sign(
            "partitioned_graph", between, f"{what}. {parts}", time_ms, len(on_device), " take"
        )

    def conversions(self, kind: SignKind, operators: Sequence[str], do: str) -> Iterator[Sign]:
        if own := [row for row in self._timed if row.operator in operators]:
            yield self._sign(kind, own, f"Operators that only {do} ({_kinds(own)})", verb=" take")

    def large_outputs(self, outputs: Sequence[Operand]) -> Iterator[Sign]:
        """Operators that give the caller far more than they take, and compute little for it."""
        wanted = Counter(one.shape for one in outputs)
        own = []
        for executed, row in reversed(self._ran):
            given = [one for one in executed.outputs or () if wanted[one.shape] > 0]
            written = costs.size_bytes(given)
            if row.moved_bytes == 0:  # A view of what the operator before it wrote.
                wanted.update(one.shape for one in (executed.inputs or ())[: bool(given)])
            wanted.subtract(one.shape for one in given)
            taken = max((costs.size_bytes([one]) for one in executed.inputs or ()), default=0)
            computes = row.bound == "compute" or (row.bound is None and row.macs != 0)
            if written >= max(_LARGE_BYTES, _GROWTH * taken) and row.time_ms and not computes:
                own.append(row)
        if own:
            size_mb = costs.size_bytes(outputs) / 2**20
            what = f"The outputs are {size_mb:,.1f} MB. Writing them ({_kinds(own)})"
            yield self._sign("large_outputs", own, what, verb=" takes")

    def dominant(self) -> Iterator[Sign]:
        """A compiled partition is no operator, and of equal layers none is the cause."""
        ranked = sorted(self._ran, key=lambda one: -(one.row.time_ms or 0))
        if not ranked or ranked[0].executed.is_partition or id(ranked[0].row) in self._explained:
            return
        first, next_ms = ranked[0].row, _time_ms([one.row for one in ranked[1:2]])
        if (first.share or 0) < _DOMINANT_SHARE or _time_ms([first]) < _DOMINANT_LEAD * next_ms:
            return
        roof = ""
        if first.estimate_ms:
            roof = f", whose {first.bound} roofline is {_ms(first.estimate_ms)},"
        what = f"One operator, {_label(first)}{roof or ','}"
        yield self._sign("dominant_operator", [first], what, verb=" takes")

    def tiny(self) -> Iterator[Sign]:
        """At stake is their time beyond their work, with the part that lies between them."""
        dispatch_ms = (self._roofs.dispatch_ms if self._roofs else None) or 0
        limit_ms = max(_TINY_MS, _TINY_DISPATCHES * dispatch_ms)
        own = [row for row in self._timed if _time_ms([row]) <= limit_ms * row.count]
        if (count := sum(row.count for row in own)) < _MANY:
            return
        beyond_ms = max(0.0, _time_ms(own) - sum(row.estimate_ms or 0 for row in own))
        between_ms = min(self._profiling.outside_ms or 0, count * max(dispatch_ms, _TICK_MS))
        what = (
            f"{count:,} operators run for under {_ms(limit_ms)} each ({_kinds(own)}). "
            "Beyond their arithmetic and their bytes, they"
        )
        yield self._sign("tiny_operators", own, what, beyond_ms + between_ms, count, " take")

    def _sign(
        self,
        kind: SignKind,
        rows: Sequence[Operator],
        what: str,
        time_ms: float | None = None,
        count: int | None = None,
        verb: str = ", for",
    ) -> Sign:
        self._explained.update(map(id, rows))
        call_ms = self._profiling.plain_ms
        time_ms = min(call_ms, _time_ms(rows) if time_ms is None else time_ms)
        return Sign(
            kind=kind,
            share=time_ms / call_ms,
            time_ms=time_ms,
            count=len(rows) if count is None else count,
            operators=list(map(_label, roofline.slowest_first(rows)[:_MOST_NAMED])),
            evidence=f"{what}{verb} {of_the_call(time_ms, call_ms)}.",
        )


def _time_ms(rows: Sequence[Operator]) -> float:
    return sum(row.time_ms or 0 for row in rows)


def _label(row: Operator) -> str:
    return f"{row.name} ({row.operator})"


def _kinds(rows: Sequence[Operator]) -> str:
    types = roofline.by_type(rows)
    named = [f"{one.count:,} {one.operator}" for one in types[:3]]
    return ", ".join(named + ["others"] * (len(types) > len(named)))


def _ms(value: float) -> str:
    if value < 0.1:
        return f"{1e3 * value:.3g} µs"
    return f"{value:.3g} ms" if value < 100 else f"{value:,.0f} ms"
