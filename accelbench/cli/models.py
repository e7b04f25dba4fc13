"""`bench list` and `bench fetch`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from accelbench.cli import terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import split_names
from accelbench.cli.terminal import number
from accelbench.errors import InputError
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
