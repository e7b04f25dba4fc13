"""`bench cache`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from typing import NamedTuple

import click
from msgspec.structs import asdict

from accelbench import paths
from accelbench.backends import conversions
from accelbench.cli import terminal
from accelbench.cli.models import official_entries
from accelbench.cli.progress import progress_of
from accelbench.cli.terminal import number, text
from accelbench.errors import InputError
from accelbench.exit_codes import DONE
from accelbench.host import lock
from accelbench.host.disk import bytes_in
from accelbench.report_file import to_json
from accelbench.toolchains import places, store
from accelbench.toolchains.recipes import RECIPES
from accelbench.zoo import cache, catalogue
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.room import MB


class _Contents(NamedTuple):
    models: list[Entry]
    leftovers: dict[str, int]
    conversions: list[conversions.Stored]
    environments: dict[str, int]  # Each one's bytes.

    @property
    def size_bytes(self) -> int:
        files = sum(entry.size_bytes for entry in self.models) + sum(self.leftovers.values())
        converted = sum(one.size_bytes for one in self.conversions)
        return files + converted + sum(self.environments.values())


def cache_command(names: Sequence[str], clear: bool, environments: bool, as_json: bool) -> int:
    if environments and (names or not clear):
        raise InputError(
            "--environments goes with --clear and no model. "
            "To remove just one, run: bench setup NAME --remove"
        )
    chosen = _variants(official_entries(names)) if names else None
    freed = _clear(chosen) if clear else 0
    if environments:
        freed += _remove_environments()
    found, folder = _contents(chosen), cache.folder()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if as_json:
        click.echo(to_json(_as_data(found) | {"freed_bytes": freed, "free_bytes": free}), nl=False)
        return DONE
    out = terminal.console()
    if clear:
        out.print(text(f"Removed {number(freed / MB)} MB from {paths.cache_dir()}"), soft_wrap=True)
    else:
        _print_tables(found)
        used = number(found.size_bytes / MB)
        out.print(text(f"{used} MB in {paths.cache_dir()}"), soft_wrap=True)
        advice = f"{number(free / MB)} MB free. `bench cache --clear [MODEL]` removes."
        out.print(advice, style="dim")
    if found.environments:
        size = number(sum(found.environments.values()) / MB)
        kept = f"--clear keeps the environments ({size} MB) unless it is given --environments."
        out.print(kept, style="dim")
    return DONE


def _variants(entries: Sequence[Entry]) -> list[Entry]:
    return [variant for entry in entries for variant in catalogue.variants(entry).values()]


def _contents(chosen: Sequence[Entry] | None) -> _Contents:
    entries = chosen or _variants(catalogue.entries())
    leftovers = [] if chosen else cache.leftovers(entries)
    return _Contents(
        models=[entry for entry in entries if cache.is_cached(entry)],
        leftovers={path.name: bytes_in(path) for path in leftovers},
        conversions=_conversions(chosen),
        environments={} if chosen else _environments(),
    )


def _conversions(chosen: Sequence[Entry] | None) -> list[conversions.Stored]:
    stored = conversions.stored()
    if chosen is None:
        return stored
    hashes = {entry.sha256 for entry in chosen}
    return [one for one in stored if one.origin_sha256 in hashes]


def _environments() -> dict[str, int]:
    folders = {name: places.folder(name) for name in RECIPES}
    return {name: bytes_in(folder.resolve()) for name, folder in folders.items() if folder.is_dir()}


def _clear(chosen: Sequence[Entry] | None) -> int:
    # Each batch of a run opens its model again.
    if (machine := lock.try_lock()) is None:
        raise InputError("A run is measuring this machine, and may need them. Clear after it ends.")
    try:
        with progress_of("cache") as show:
            return cache.clear(chosen, show) + sum(map(conversions.remove, _conversions(chosen)))
    finally:
        os.close(machine)


def _remove_environments() -> int:
    before = _environments()
    for name in before:
        store.remove(name, lambda line: click.echo(line, err=True))
    return sum(before.values())


def _as_data(found: _Contents) -> dict[str, object]:
    return {
        "folder": str(cache.folder()),
        "models": [
            {key: getattr(entry, key) for key in ("name", "weights", "sha256", "size_bytes")}
            | {"path": str(cache.model_path(entry))}
            for entry in found.models
        ],
        "leftover_bytes": found.leftovers,
        "conversions": [
            {"path": str(one.home), "size_bytes": one.size_bytes}
            | {"model_sha256": one.origin_sha256, "step": one.step and asdict(one.step)}
            for one in found.conversions
        ],
        "environments": [
            {"name": name, "state": store.state(name), "size_bytes": size}
            | {"path": str(places.folder(name))}
            for name, size in found.environments.items()
        ],
    }


def _print_tables(found: _Contents) -> None:
    models = terminal.table("model", "weights", "file", "MB", left=3)
    for entry in found.models:
        file = cache.model_path(entry).name
        models.add_row(entry.name, entry.weights, file, number(entry.size_bytes / MB))
    for name, size in found.leftovers.items():
        models.add_row("left over", "", text(name), number(size / MB), style="dim")
    converted = terminal.table("conversion of", "by", "MB", left=2)
    labels = {entry.sha256: entry.label for entry in _variants(catalogue.entries())}
    for home, size, step, origin in found.conversions:
        if step and origin:
            model, tool = labels.get(origin, origin[:12]), f"{step.tool} {step.version}"
            converted.add_row(text(model), text(tool), number(size / MB))
        else:
            converted.add_row("left over", text(home.name), number(size / MB), style="dim")
    environments = terminal.table("environment", "state", "MB", left=2)
    for name, size in found.environments.items():
        environments.add_row(name, store.state(name), number(size / MB))
    out = terminal.console()
    for table in (models, converted, environments):
        if table.rows:
            out.print(table)
            out.print()
