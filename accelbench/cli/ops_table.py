"""`bench ops` with no `--format`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import click
from rich.table import Table

from accelbench import request
from accelbench.cli import flags, terminal
from accelbench.cli.terminal import text
from accelbench.errors import InputError, one_line, suggest
from accelbench.exit_codes import DONE
from accelbench.graph import flatten, needs
from accelbench.graph.needs import Operator, Step
from accelbench.graph.schema import onnx
from accelbench.report_file import to_json
from accelbench.surgery import files
from accelbench.zoo.catalogue import Entry

_MOST_VALUES = 4


def ops_command(names: Sequence[str], have: Sequence[str], as_json: bool) -> int:
    graphs = {label: graph_of(model, label) for label, model in labelled(names).items()}
    operators = needs.operators(graphs)
    had = _operators(have, [one.name for one in operators])
    by_model = {label: [one.name for one in operators if label in one.models] for label in graphs}
    steps = needs.unlock_order(by_model, had)
    if as_json:
        found = {"models": list(graphs), "operators": operators, "have": had, "unlock": steps}
        click.echo(to_json(found), nl=False)
        return DONE
    out = terminal.console()
    out.print(_operator_table(operators, len(graphs)))
    subject = f"{len(graphs)} models need" if len(graphs) > 1 else f"{next(iter(graphs))} needs"
    opsets = sorted({opset for one in operators if "." not in one.name for opset in one.opsets})
    in_opsets = f", in opset {', '.join(map(str, opsets))}" * bool(opsets)
    out.print(text(f"{subject} {len(operators)} operator{'s' * (len(operators) != 1)}{in_opsets}."))
    if had or len(graphs) > 1:
        out.print()
        out.print(_step_table(steps))
    return DONE


def labelled(names: Sequence[str]) -> dict[str, Entry | Path]:
    """A file goes by its name, or by its path if another has that name too."""
    models = request.find_models(flags.split_names(names) if names else ["all"])
    short = [model.name for model in models]
    return {
        str(model) if isinstance(model, Path) and short.count(model.name) > 1 else model.name: model
        for model in models
    }


def graph_of(model: Entry | Path, label: str) -> onnx.ModelProto:
    return flatten.flatten(files.outline(model), label)


def _operators(values: Sequence[str], needed: Collection[str]) -> list[str]:
    """In any letter case. A chip has others too, but a misspelling would skew the order."""
    from onnx import defs

    standard = (f"{one.domain}.{one.name}".removeprefix(".") for one in defs.get_all_schemas())
    known = {name.lower(): name for name in (*standard, *needed)}
    found = []
    for name in (part for value in values for part in value.replace(",", " ").split()):
        if name.lower() not in known and "." not in name:
            raise InputError(
                f"--have names {one_line(name, 60)!r}, which is no operator of ONNX. "
                f"{one_line(suggest(name, known.values()), 200)}"
            )
        found.append(known.get(name.lower(), name))
    return sorted(set(found))


def _operator_table(operators: Sequence[Operator], count: int) -> Table:
    """One wide column, since two would fold every word on a narrow terminal."""
    counts = ["models"] * (count > 1) + ["nodes"]
    table = terminal.table("operator", *counts, "input types; attributes", left=1)
    table.columns[0].no_wrap, table.columns[-1].justify = True, "left"
    for one in operators:
        attributes = (
            f"{name} = {' | '.join(values[:_MOST_VALUES])}{' | ...' * (len(values) > _MOST_VALUES)}"
            for name, values in one.attributes.items()
        )
        table.add_row(
            text(one.name),
            *[str(len(one.models))] * (count > 1),
            f"{one.nodes:,}",
            text("; ".join([" | ".join(one.types) or "none", *attributes])),
        )
    return table


def _step_table(steps: Sequence[Step]) -> Table:
    table = terminal.table("add", "to run", "operators", left=2)
    for step in steps:
        added = ", ".join(step.add) or "nothing"
        table.add_row(text(added), text(", ".join(step.unlocks)), str(step.operators))
    return table
