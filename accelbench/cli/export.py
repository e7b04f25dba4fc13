"""`bench export`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from accelbench import report_file
from accelbench.cli import standings
from accelbench.cli.export_csv import to_csv
from accelbench.cli.export_markdown import to_markdown
from accelbench.cli.flags import user_path
from accelbench.errors import InputError, one_line
from accelbench.exit_codes import DONE
from accelbench.textfile import read_text

_KINDS = {"csv": "csv", "md": "markdown", "markdown": "markdown", "json": "json"}
_DECLARATION = re.compile(r'"format"\s*:\s*"accelbench-report')


def export_command(
    reports: Sequence[str],
    kind: str | None,
    output: str | None,
    each_batch: bool,
    models: Sequence[str],
    without_power: bool,
    as_json: bool,
) -> int:
    target = _target(output)
    kind = _kind(kind, as_json, target)
    if each_batch and kind == "markdown":
        raise InputError("--batches is for CSV. Drop it, or use --format csv.")
    found, entries = standings.load(reports, models, not without_power)
    if not found.models and not found.soaks:
        raise InputError(found.unused[0].reason if found.unused else standings.nothing_in(reports))
    for unused in found.unused:
        click.echo(f"bench: Not used: {unused.reason}", err=True)
    if kind == "csv":
        text = to_csv(found, entries, each_batch)
    else:
        text = to_markdown(found) if kind == "markdown" else report_file.to_json(found)
    if target is None:
        click.echo(text.encode(), nl=False)
    else:
        # Without the mark, Excel reads a CSV file in the local code page.
        _write(target, text.encode("utf-8-sig" if kind == "csv" else "utf-8"))
    return DONE


def _target(output: str | None) -> Path | None:
    """None for standard output."""
    if output is None or output == "-":
        return None
    target = user_path(output)
    with suppress(OSError):  # Writing to a name that cannot be looked up says why.
        if output.endswith("/") or target.is_dir():
            raise InputError(
                f"{target}/ names a folder. Give --output a file, such as {target / 'all.csv'}."
            )
        if in_the_way := next(filter(Path.is_file, target.parents), None):
            raise InputError(f"{in_the_way} is not a folder. Choose another place with --output.")
        if target.is_file() and _is_report(target):
            raise InputError(
                f"{target} is a report, and would be lost. Give --output another name."
            )
    return target


def _kind(given: str | None, as_json: bool, target: Path | None) -> str:
    if given and as_json:
        raise InputError("--format and --json contradict each other. Drop one.")
    ending = target.suffix[1:].lower() if target else ""
    asked = "json" if as_json else given or ending or "csv"
    if asked not in _KINDS:
        raise InputError(
            f"Cannot write a .{one_line(ending, 20)} file. End its name with .csv or .md, "
            "or give --format."
        )
    return _KINDS[asked]


def _is_report(path: Path) -> bool:
    """Also one that is damaged, or of a later format."""
    try:
        return bool(_DECLARATION.search(read_text(path, "report", report_file.LIMIT_MB)))
    except InputError:
        return False


def _write(target: Path, data: bytes) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Choose another place with --output."
        ) from None
    click.echo(f"Wrote {one_line(str(target), 1000)}", err=True)
