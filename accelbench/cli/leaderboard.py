"""`bench leaderboard`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click
from rich.console import Console

from accelbench.cli import leaderboard_table, standings, terminal
from accelbench.cli.terminal import text
from accelbench.exit_codes import DONE
from accelbench.ranking.board import Board, Group
from accelbench.report_file import to_json


def leaderboard_command(
    reports: Sequence[str], models: Sequence[str], without_power: bool, as_json: bool
) -> int:
    found, _ = standings.load(reports, models, not without_power)
    if as_json:
        click.echo(to_json(found), nl=False)
        return DONE
    out = terminal.console()
    narrowed = [_print_board(out, board) for board in found.models]
    for soak in found.soaks:
        about = f"Soak of {', '.join(soak.models)} on {soak.device}"
        about += f" ({', '.join(soak.backends)})"
        out.print(text(f"{about}: {soak.outcome}; {soak.detail}; in {soak.file}"))
    for unused in found.unused:
        out.print(text("Not used:", "bold yellow"), text(unused.reason))
    if any(narrowed):
        out.print(text("A wider terminal, or a pipe, gets more columns.", "dim"))
    if found.models:
        for line in standings.legend(found):
            out.print(text(line, "dim"))
    elif not found.soaks:
        out.print(text(standings.nothing_in(reports)))
    return DONE


def _print_board(out: Console, board: Board) -> bool:
    """Whether columns had to be left out."""
    narrowed = False
    out.print(text(board.title, "bold underline"))
    for line in standings.usual(board):
        out.print(text(line, "dim"))
    for group in board.groups:
        out.print()
        out.print(text(f"{group.title}:", "bold"), text(group.note, "dim"))
        fitted = leaderboard_table.fit(group, standings.shown_columns(board, group), out.width)
        out.print(fitted.table)
        for line in _remarks(group):
            out.print(text(line, "dim"))
        narrowed |= fitted.lost_columns
    out.print()
    return narrowed


def _remarks(group: Group) -> Iterator[str]:
    """What holds for every row is said once."""
    each = [standings.remarks(row) for row in group.rows]
    common = [part for part in each[0] if len(each) > 1 and all(part in own for own in each)]
    if common:
        yield f"All: {'; '.join(common)}"
    varied = [
        key for key in ("backend", "precision") if len({row.values[key] for row in group.rows}) > 1
    ]
    for row, parts in zip(group.rows, each, strict=True):
        if own := [part for part in parts if part not in common]:
            extras = [str(row.values[key]) for key in varied if row.values[key]]
            yield f"{standings.label(row, extras)}: {'; '.join(own)}"
