"""One model's results on several backends, a column each."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rich.table import Table

from accelbench.analysis import disclosed
from accelbench.cli import terminal
from accelbench.cli.terminal import number, text
from accelbench.report import Result

_COLUMNS = 4  # More do not fit a terminal.
CAUTION = "The machine may have changed between these. `bench compare` tests a difference."


def invites_a_conclusion(results: Sequence[Result]) -> bool:
    """Whether a model has figures on several backends."""
    measured = [one.model.name for one in results if one.headline]
    return len(set(measured)) < len(measured)


def tables(results: Sequence[Result]) -> list[Table]:
    base = next((one for one in results if one.headline), None)
    rows: dict[str, Callable[[Result], str | None]] = {
        "version": lambda one: one.backend.version,
        "precision": lambda one: disclosed.precision(one.backend),
        "threads": lambda one: str(one.backend.threads),
        "outputs": _outputs,
        "batch": lambda one: str(one.operating_point) if one.headline else None,
        "items/s": _median("qps"),
        "against the first": lambda one: _ratio(one, base),
        "P50 ms": _median("p50_ms"),
        "P99 ms": _median("p99_ms"),
        "P99 ms from due": _median("paced_p99_ms"),
        "memory MB": _median("memory_mb"),
        "J/item": _energy,
        "score": lambda one: number(one.score.total) if one.score else None,
        "nodes on the CPU": _on_cpu,
        "runtime MB": _footprint("runtime_mb"),
        "model MB": _footprint("model_mb"),
        "conversion s": _footprint("conversion_s"),
        "load s": _footprint("load_s"),
        "first call ms": _footprint("first_call_ms"),
        "official": lambda one: "yes" if one.official else "no",
    }
    found = []
    for first in range(0, len(results), _COLUMNS):
        some = results[first : first + _COLUMNS]
        table = terminal.table("", *("" for _ in some), left=1)
        titles = [some[0].model.name, *(one.backend.label for one in some)]
        for column, title in zip(table.columns, titles, strict=True):
            column.header = text(title)
        for name, cell in rows.items():
            if any(map(cell, results)):
                table.add_row(name, *(text(cell(one) or "-") for one in some))
        found.append(table)
    return found


def _median(key: str) -> Callable[[Result], str | None]:
    def cell(result: Result) -> str | None:
        spread = result.headline and getattr(result.headline, key)
        return number(spread.median) if spread else None

    return cell


def _footprint(key: str) -> Callable[[Result], str | None]:
    def cell(result: Result) -> str | None:
        value = result.disclosure.footprint and getattr(result.disclosure.footprint, key)
        return number(value) if value else None

    return cell


def _outputs(result: Result) -> str:
    runs = (*result.batches, *result.repeats)
    if any(run.status == "wrong_output" for run in runs):
        return "wrong"
    if measured := [run for run in runs if run.status == "ok"]:
        return "right" if all(run.check for run in measured) else "unchecked"
    return next((f"skipped: {run.reason.kind}" for run in runs if run.reason), "-")


def _ratio(result: Result, base: Result | None) -> str | None:
    """A paced run's throughput is given, and another precision's is not comparable."""
    if not (base and base.headline and result.headline) or result.method.rate_hz:
        return None
    if result.backend.precision != base.backend.precision:
        return "other precision"
    return f"{result.headline.qps.median / base.headline.qps.median:.2f}x"


def _energy(result: Result) -> str | None:
    best = result.headline
    if best is None or best.joules_per_item is None:
        return None
    return f"{number(best.joules_per_item.median)} ({best.power_scope})"


def _on_cpu(result: Result) -> str | None:
    placement = result.disclosure.placement
    left = sum(placement.cpu_operators.values()) if placement else 0
    return str(left) if left else None
