"""`bench setup`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from accelbench.backends import interpreters
from accelbench.backends.browser import chromium
from accelbench.cli import terminal
from accelbench.cli.flags import user_path
from accelbench.errors import InputError
from accelbench.exit_codes import DONE
from accelbench.report_file import to_json
from accelbench.toolchains import places, store
from accelbench.toolchains.recipes import RECIPES


def setup_command(
    name: str | None,
    *,
    python: str | None,
    source: str | None,
    force: bool,
    remove: bool,
    pins: bool,
    as_json: bool,
) -> int:
    builds = python is not None or source is not None or force
    if builds + remove + pins > 1:
        raise InputError("--remove and --pins each go with a name alone. Drop the other flags.")
    if name is None:
        if builds or remove or pins:
            raise InputError(f"Name an environment. Choose from: {', '.join(RECIPES)}.")
        return _list(as_json)
    name = name.lower()
    if pins:
        wanted = store.recipe(name).pins
        click.echo(to_json(wanted) if as_json else "\n".join((*wanted, "")), nl=False)
        return DONE
    if remove:
        has_changed = store.remove(name, _tell)
        said = f"{name} was removed." if has_changed else f"{name} is not installed."
    else:
        has_changed = store.ensure(
            name,
            python=None if python is None else interpreters.locate(python, Path.cwd()),
            source=None if source is None else user_path(source).absolute(),
            is_forced=force,
            tell=_tell,
        )
        how = "ready" if has_changed else "already installed"
        said = f"{name} {RECIPES[name].version} is {how} in {places.folder(name)}"
        if name == "browser" and not chromium.find():
            _tell(f"Chromium is missing. Install it: {chromium.install_command()}")
    click.echo(to_json(_row(name) | {"changed": has_changed}) if as_json else f"{said}\n", nl=False)
    return DONE


def _tell(line: str) -> None:
    click.echo(line, err=True)


def _row(name: str) -> dict[str, Any]:
    folder, python = places.installed(name), places.python(name)
    return {
        "name": name,
        "version": RECIPES[name].version,
        "state": store.state(name),
        "for": RECIPES[name].purpose,
        "folder": folder and str(folder),
        "python": python and str(python),
        "built": store.built(name),
    }


def _list(as_json: bool) -> int:
    rows = [_row(name) for name in RECIPES]
    if as_json:
        click.echo(to_json(rows), nl=False)
        return DONE
    columns = ("name", "version", "state", "for")
    table = terminal.table(*columns, left=len(columns))
    for row in rows:
        table.add_row(*(row[column] for column in columns))
    out = terminal.console()
    out.print(table)
    out.print("`bench setup NAME` builds one, or mends it.", style="dim")
    return DONE
