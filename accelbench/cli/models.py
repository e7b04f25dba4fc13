"""`bench list` and `bench fetch`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from accelbench import config
from accelbench.cli import terminal
from accelbench.cli.flags import split_names, user_path
from accelbench.cli.progress import progress_of
from accelbench.cli.terminal import number
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.measure import rules
from accelbench.report import Weights
from accelbench.report_file import to_json
from accelbench.request import find_models
from accelbench.zoo import cache, catalogue
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.room import MB, NoRoomError

_LISTED = (
    *("name", "tier", "domain", "task", "parameters", "macs"),
    *("size_bytes", "sha256", "published", "reference"),
)
_ROOMY_WIDTH = 91


def list_command(as_json: bool) -> int:
    entries = catalogue.entries()
    if as_json:
        rows = [
            {key: getattr(entry, key) for key in _LISTED}
            | {"batches": rules.tier_named(entry.tier).batches, "cached": cache.is_cached(entry)}
            | {"cached_weights": _cached_weights(entry)}
            for entry in entries
        ]
        click.echo(to_json(rows), nl=False)
        return DONE
    table = terminal.table("model", "tier", "domain", "task", "params", "MB", "cached", left=4)
    table.columns[0].no_wrap, table.columns[-1].justify = True, "left"
    for entry in entries:
        cached = _cached_weights(entry)
        table.add_row(
            entry.name + "*" * bool(entry.published),
            entry.tier,
            entry.domain,
            entry.task,
            f"{number(entry.parameters / 1e6)}M",
            number(entry.size_bytes / MB),
            {"": "no", "seeded": "yes", "published": "pub."}.get(" ".join(cached), "both"),
        )
    out = terminal.console()
    if out.width < _ROOMY_WIDTH:  # The task tells the domain too.
        table.columns = [one for one in table.columns if one.header != "domain"]
    out.print(table)
    out.print("Their weights are seeded: they measure speed, not accuracy.", style="dim")
    out.print("* also with --weights published", style="dim")
    return DONE


def fetch_command(
    names: Sequence[str], weights: str | None, source: str | None, as_json: bool
) -> int:
    kind = _weights(weights or ("published" if source else "seeded"))
    if source and kind != "published":
        raise InputError("--from names a folder of published weights. Drop --weights seeded.")
    rows = []
    for entry in [catalogue.with_weights(entry, kind) for entry in official_entries(names, kind)]:
        row = {"name": entry.name, "weights": kind, "sha256": entry.sha256, "reason": None}
        try:
            with progress_of(entry.label) as show:
                state = cache.ensure(entry, show, user_path(source) if source else None)
        except NoRoomError as error:
            rows.append({**row, "state": "skipped", "path": None, "reason": str(error)})
            click.echo(f"{entry.label}: skipped. {error}", err=True)
            continue
        rows.append({**row, "state": state, "path": str(cache.model_path(entry))})
        click.echo(f"{entry.label}: {state}, SHA-256 checked", err=True)
        if not as_json:
            click.echo(cache.model_path(entry))
    if as_json:
        click.echo(to_json(rows), nl=False)
    return ANSWER_IS_NO if any(row["reason"] for row in rows) else DONE


def _cached_weights(entry: Entry) -> list[str]:
    return [kind for kind, one in catalogue.variants(entry).items() if cache.is_cached(one)]


def official_entries(names: Sequence[str], weights: Weights = "seeded") -> list[Entry]:
    entries = []
    for model in find_models(split_names(names), weights):
        if isinstance(model, Path):
            raise InputError(f"{model} is a file already. Name an official model: `bench list`.")
        entries.append(model)
    return entries


def _weights(word: str) -> Weights:
    try:
        return config.validate({"weights": word}, config.Defaults).weights or "seeded"
    except config.BadKey as error:
        raise InputError(f"--weights: {error.problem}") from None
