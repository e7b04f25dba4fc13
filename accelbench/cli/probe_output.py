"""What `bench probe` prints."""

from __future__ import annotations

import itertools
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from accelbench.cli import terminal
from accelbench.graph.schema import onnx
from accelbench.probing.results import (
    Bisection,
    Column,
    Fault,
    Listed,
    Matrix,
    Node,
    Outlook,
    Prediction,
    Saved,
    Status,
)
from accelbench.surgery.pruning import rules

_STATUSES: dict[Status, tuple[str, str]] = {
    "right": ("right", "green"),
    "wrong": ("wrong answer", "bold red"),
    "cpu": ("fell back to the CPU", "yellow"),
    "unsupported": ("unsupported", "red"),
    "not_probed": ("not probed", "yellow"),
}
_OUTLOOKS: dict[Outlook, tuple[str, str]] = {
    "ports": ("will port", "green"),
    "falls_back": ("will port, but leaves on the CPU {}", "yellow"),
    "needs_folding": ("will port once these are folded away: {}", "yellow"),
    "blocked": ("blocked by {}", "red"),
    "too_large": ("too large for this backend", "red"),
    "unknown": ("unknown, since these are doubtful or were not probed: {}", "yellow"),
}
_MOST_LISTED = 8


def matrix(found: Matrix, given_as: Mapping[str, str]) -> None:
    out, variants = terminal.console(), {one.number: one for one in found.variants}
    out.print(_variants(found))
    for column in found.backends:
        counts = Counter(one.status for one in column.variants)
        tally = (f"{counts[key]} {words}" for key, (words, _) in _STATUSES.items() if counts[key])
        out.print()
        title = f"{column.backend} {column.version}: {', '.join(tally) or 'no nodes to try'}"
        out.print(terminal.text(title, "bold"))
        details: dict[str, list[int]] = {}
        for one in column.variants:
            if one.detail:
                details.setdefault(one.detail, []).append(one.variant)
        rows = [(_named(numbers, variants), detail) for detail, numbers in details.items()]
        for line in (*(f"{name}: {detail}" for name, detail in rows), *column.notes):
            out.print(Text("  ") + terminal.text(line), soft_wrap=True)
        table = terminal.table("model", "prediction, given enough memory", left=2)
        for model in column.models:
            words, style = _OUTLOOKS[model.outlook]
            outlook = terminal.text(words.format(_named(model.because_of, variants)), style)
            table.add_row(terminal.text(model.model), outlook)
        out.print()
        out.print(table)
        for line in _remedies(column, variants, given_as):
            out.print(terminal.text(line), soft_wrap=True)


def saved(found: Sequence[Saved], folder: Path) -> None:
    out, count = terminal.console(), sum(bool(one.files) for one in found)
    for one in found:
        if one.reason:
            line = f"No model of {one.operator} #{one.number}: {one.reason}"
            out.print(terminal.text(line), soft_wrap=True)
    models, index = f"{count} tiny model{'s' * (count != 1)}", folder / "index.json"
    line = f"Wrote {models}, with inputs and right outputs. See {index}."
    out.print(terminal.text(line), soft_wrap=True)


def bisection(found: Bisection) -> None:
    rows = [("Model", f"{found.model} on {found.backend}: {_fault(found.fault) or 'right'}")]
    if found.node:
        rows.append(("First at", f"{_node(found.node)}, {found.position} of {found.node_count}"))
        operators = [one.operator for one in found.nodes]
        if len(operators) > _MOST_LISTED:
            operators = [f"{len(operators)} nodes from {_node(found.nodes[0])}"]
        rows.append(("Small model", ", ".join(operators)))
        rows.append(("Alone", _fault(found.reproduced) or "it does NOT reproduce the fault"))
    rows += [("Note", found.note)] if found.note else []
    rows.append(("Runs", str(found.runs)))
    rows += zip(("Saved", "Inputs", "Right outputs"), found.files, strict=False)
    terminal.console().print(terminal.fields(*rows))


def _variants(found: Matrix) -> Table:
    """An operator's variants that are right everywhere share one row."""
    table = terminal.table("operator", "variant", *(one.backend for one in found.backends), left=99)
    table.columns[0].no_wrap = True
    columns = [{one.variant: one.status for one in own.variants} for own in found.backends]
    has_several_opsets = len({one.opset for one in found.variants}) > 1

    def cells(numbers: Sequence[int]) -> list[Text]:
        each = (next((own[one] for one in numbers if one in own), None) for own in columns)
        return [terminal.text(*_STATUSES[status]) if status else Text("-") for status in each]

    for operator, grouped in itertools.groupby(found.variants, lambda one: one.operator):
        own = list(grouped)
        right = [
            one.number
            for one in own
            if all(column.get(one.number, "right") == "right" for column in columns)
        ]
        for one in own:
            if one.number not in right:
                form = f"#{one.number} {one.form}" + f" (opset {one.opset})" * has_several_opsets
                table.add_row(terminal.text(operator), terminal.text(form), *cells([one.number]))
        if right:
            count = f"{len(right)} {'other ' * (len(right) < len(own))}variant"
            words = terminal.text(count + "s" * (len(right) > 1), "dim")
            table.add_row(terminal.text(operator), words, *cells(right))
    return table


def _named(numbers: Sequence[int], variants: Mapping[int, Listed]) -> str:
    by_operator = itertools.groupby(numbers, lambda number: variants[number].operator)
    names = [f"{name} {' '.join(f'#{one}' for one in own)}" for name, own in by_operator]
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED] + [f"and {more} more"] * (more > 0))


def _remedies(
    column: Column, variants: Mapping[int, Listed], given_as: Mapping[str, str]
) -> list[str]:
    """One example of each: the model with the least in its way."""

    def having(*outlooks: Outlook) -> list[Prediction]:
        found = (one for one in column.models if one.outlook in outlooks)
        return sorted(found, key=lambda one: len(one.because_of))

    def prune(one: Prediction, *flags: str) -> str:
        return shlex.join(["bench", "prune", given_as[one.model], *flags, "-o", "pruned.onnx"])

    lines = []
    for one in [one for one in having("blocked", "falls_back") if _can_avoid(one, variants)][:1]:
        operators = ",".join(dict.fromkeys(variants[number].operator for number in one.because_of))
        lines.append(f"To rewrite operators: {prune(one, '--avoid', operators)}")
    for one in [one for one in having("blocked") if not _can_avoid(one, variants)][:1]:
        name = shlex.quote(given_as[one.model])
        lines.append(f"To find the node to cut off or report: probe {name} with --bisect")
    for one in having("needs_folding")[:1]:
        lines.append(f"To fold, if its converter does not: {prune(one, '--batch', '1')}")
    return lines


def _can_avoid(model: Prediction, variants: Mapping[int, Listed]) -> bool:
    blocking = (variants[number] for number in model.because_of)
    return all(rules.of(onnx.NodeProto(op_type=one.operator), one.opset or 1) for one in blocking)


def _fault(fault: Fault | None) -> str | None:
    return f"{fault.kind.replace('_', ' ')} ({fault.detail})" if fault else None


def _node(node: Node) -> str:
    return f"{node.operator} {node.name or f'that makes {node.outputs[0]}'}"
