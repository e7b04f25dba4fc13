"""`bench list`, `bench fetch` and `bench cache`."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from accelbench import config
from accelbench.cli import progress, terminal
from accelbench.cli.exit_codes import ANSWER_IS_NO, DONE
from accelbench.cli.flags import split_names, user_path
from accelbench.cli.terminal import number, text
from accelbench.errors import InputError
from accelbench.host import lock
from accelbench.measure import rules
from accelbench.protocol import Event
from accelbench.report import Weights
from accelbench.report_file import to_json
from accelbench.request import find_models
from accelbench.zoo import cache, catalogue
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.digests import OnProgress
from accelbench.zoo.room import MB, NoRoomError

_LISTED = (
    *("name", "tier", "domain", "task", "parameters", "macs"),
    *("size_bytes", "sha256", "published", "reference"),
)
_REDRAW_S = 0.1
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
    if out.width < _ROOMY_WIDTH:
        table.padding = 0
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
    for entry in [catalogue.with_weights(entry, kind) for entry in _official(names, kind)]:
        row = {"name": entry.name, "weights": kind, "sha256": entry.sha256, "reason": None}
        try:
            with _progress(entry.label) as show:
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


def cache_command(names: Sequence[str], clear: bool, as_json: bool) -> int:
    chosen = _official(names) if names else catalogue.entries()
    entries = [variant for entry in chosen for variant in catalogue.variants(entry).values()]
    freed = _clear(entries if names else None) if clear else 0
    models = [entry for entry in entries if cache.is_cached(entry)]
    others = {
        path.name: cache.bytes_in(path) for path in ([] if names else cache.leftovers(entries))
    }
    folder = cache.folder()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if as_json:
        rows: list[dict[str, Any]] = [
            {key: getattr(entry, key) for key in ("name", "weights", "sha256", "size_bytes")}
            | {"path": str(cache.model_path(entry))}
            for entry in models
        ]
        found = {"folder": str(folder), "models": rows, "leftover_bytes": others}
        click.echo(to_json(found | {"freed_bytes": freed, "free_bytes": free}), nl=False)
        return DONE
    out = terminal.console()
    if clear:
        out.print(text(f"Removed {number(freed / MB)} MB from {folder}"), soft_wrap=True)
        return DONE
    table = terminal.table("model", "weights", "file", "MB", left=3)
    for entry in models:
        file = cache.model_path(entry).name
        table.add_row(entry.name, entry.weights, file, number(entry.size_bytes / MB))
    for name, size in others.items():
        table.add_row("left over", "", text(name), number(size / MB), style="dim")
    if table.rows:
        out.print(table)
    used = sum(entry.size_bytes for entry in models) + sum(others.values())
    out.print(text(f"{number(used / MB)} MB in {folder}"), soft_wrap=True)
    out.print(f"{number(free / MB)} MB free. `bench cache --clear [MODEL]` removes.", style="dim")
    return DONE


def _clear(entries: Sequence[Entry] | None) -> int:
    # Each batch of a run opens its model again.
    if (machine := lock.try_lock()) is None:
        raise InputError("A run is measuring this machine, and may need them. Clear after it ends.")
    try:
        with _progress("cache") as show:
            return cache.clear(entries, show)
    finally:
        os.close(machine)


def _cached_weights(entry: Entry) -> list[str]:
    return [kind for kind, one in catalogue.variants(entry).items() if cache.is_cached(one)]


def _official(names: Sequence[str], weights: Weights = "seeded") -> list[Entry]:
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


@contextmanager
def _progress(subject: str) -> Iterator[OnProgress]:
    shown_at = 0.0
    with progress.display() as show:

        def on_progress(doing: str, done: float) -> None:
            nonlocal shown_at
            if done == 0 or time.monotonic() - shown_at >= _REDRAW_S:
                shown_at = time.monotonic()
                show(Event(number=0, kind="progress", text=f"{subject}: {doing}", done=done))

        yield on_progress
