"""`bench list`, `bench inspect` and `bench fetch`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from accelbench.cli import terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import split_names
from accelbench.cli.terminal import number
from accelbench.errors import InputError
from accelbench.graph.describe import describe_entry, describe_file
from accelbench.graph.signature import Declared, write_shape
from accelbench.measure import rules
from accelbench.measure.figures import MB
from accelbench.report_file import to_json
from accelbench.request import find_model
from accelbench.zoo import cache, catalogue

_LISTED = ("name", "tier", "domain", "task", "parameters", "size_bytes", "sha256", "reference")


def list_command(as_json: bool) -> int:
    entries = catalogue.entries()
    if as_json:
        rows = [
            {key: getattr(entry, key) for key in _LISTED}
            | {"batches": rules.tier_named(entry.tier).batches, "cached": cache.is_cached(entry)}
            for entry in entries
        ]
        click.echo(to_json(rows), nl=False)
        return DONE
    table = terminal.table("model", "tier", "task", "parameters", "MB", "cached", left=3)
    for entry in entries:
        table.add_row(
            entry.name,
            entry.tier,
            entry.task,
            f"{entry.parameters:,}",
            number(entry.size_bytes / MB),
            "yes" if cache.is_cached(entry) else "no",
        )
    out = terminal.console()
    out.print(table)
    out.print("Their weights are seeded: they measure speed, not accuracy.", style="dim")
    return DONE


def inspect_command(name: str, as_json: bool) -> int:
    model = find_model(name)
    found = describe_file(model)[0] if isinstance(model, Path) else describe_entry(model)
    if as_json:
        click.echo(to_json(found), nl=False)
        return DONE
    by_count = sorted(found.operators.items(), key=lambda pair: -pair[1])
    rows = [
        ("Model", f"{found.name}{' (official, seeded weights)' * found.official}"),
        ("SHA-256", found.sha256),
        ("Size", f"{number(found.size_bytes / MB)} MB"),
        ("Opset", str(found.opset or "none")),
        ("Precision", found.precision),
        ("Parameters", f"{found.parameters:,}"),
        *([("MACs", f"{found.macs:,} at batch 1")] if found.macs else []),
        *(("Input", _tensor(entry)) for entry in found.inputs),
        *(("Output", _tensor(entry)) for entry in found.outputs),
        ("Operators", ", ".join(f"{operator} {count}" for operator, count in by_count)),
    ]
    terminal.console().print(terminal.fields(*rows))
    return DONE


def fetch_command(names: Sequence[str], as_json: bool) -> int:
    entries = []
    for name in split_names(names):
        if isinstance(model := find_model(name), Path):
            raise InputError(f"{name} is a file already. Name an official model: `bench list`.")
        entries.append(model)
    rows = []
    for entry in entries:
        state, path = cache.ensure(entry), str(cache.model_path(entry))
        rows.append({"name": entry.name, "state": state, "path": path, "sha256": entry.sha256})
        click.echo(f"{entry.name}: {state}, SHA-256 checked", err=True)
        if not as_json:
            click.echo(path)
    if as_json:
        click.echo(to_json(rows), nl=False)
    return DONE


def _tensor(entry: Declared) -> str:
    shape = write_shape(None) if entry.shape is None else f"[{', '.join(map(str, entry.shape))}]"
    return f"{entry.name}: {entry.dtype} {shape}"
