"""`bench leaderboard`."""

from __future__ import annotations

from collections.abc import Sequence

import click
from rich.cells import cell_len
from rich.console import Console

from accelbench import results_folder
from accelbench.cli import standings, terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import user_path
from accelbench.cli.terminal import text
from accelbench.ranking.board import Board, Group
from accelbench.ranking.columns import Column
from accelbench.ranking.rows import place
from accelbench.report_file import to_json

_FOLDED_WIDTH = 18  # A device's name may take several lines; a number may not.
_RANK_WIDTH, _PADDING = 10, 2


def leaderboard_command(
    results: str, models: Sequence[str], without_power: bool, as_json: bool
) -> int:
    folder = user_path(results)
    results_folder.require_folder(folder)
    found, _ = standings.load(results_folder.find(folder), models, not without_power)
    if as_json:
        click.echo(to_json(found), nl=False)
        return DONE
    out = terminal.console()
    for board in found.models:
        _print_board(out, board)
    for soak in found.soaks:
        about = f"Soak of {', '.join(soak.models)} on {soak.device}"
        out.print(text(f"{about}: {soak.outcome}; {soak.detail}; in {soak.file}"))
    for unused in found.unused:
        out.print(text("Not used:", "bold yellow"), text(unused.reason))
    if found.models:
        for line in standings.legend(found):
            out.print(text(line, "dim"))
    else:
        out.print(text(results_folder.nothing_in(folder)))
    return DONE


def _print_board(out: Console, board: Board) -> None:
    out.print(text(board.title, "bold underline"))
    if board.usual_setup:
        out.print(text(f"Unless marked: {'; '.join(board.usual_setup)}", "dim"))
    for group in board.groups:
        out.print()
        out.print(text(f"{group.title}:", "bold"), text(group.note, "dim"))
        wanted = standings.shown_columns(board, group)
        shown = _fitting(wanted, group, out.width)
        words = sum(column.better is None for column in shown)
        table = terminal.table("Rank", *map(standings.heading, shown), left=1 + words)
        for row in group.rows:
            table.add_row(place(row), *(text(standings.cell(row, column)) for column in shown))
        for column, drawn in zip(shown, table.columns[1:], strict=True):
            drawn.no_wrap = column.key not in ("device", "total")
        out.print(table)
        for row in group.rows:
            if remarks := standings.remarks(row):
                out.print(text(f"{standings.cell(row, shown[0])}: {remarks}", "dim"))
        if len(shown) < len(wanted):
            out.print(text("A wider terminal, or a pipe, gets more columns.", "dim"))
    out.print()


def _fitting(wanted: Sequence[Column], group: Group, width: int) -> list[Column]:
    """Whole columns go, the empty ones first, so that no number is ever cut."""

    def cells(column: Column) -> list[str]:
        return [standings.cell(row, column) for row in group.rows]

    def needs(column: Column) -> int:
        widest = max(map(cell_len, (standings.heading(column), *cells(column))))
        return _PADDING + (min(widest, _FOLDED_WIDTH) if column.key == "device" else widest)

    def worth(column: Column) -> tuple[bool, ...]:
        distinct = set(cells(column))
        return distinct != {"-"}, column.essential, len(distinct) > 1, bool(column.unit)

    kept = list(wanted)
    for column in sorted(wanted[:0:-1], key=worth):  # Among equals, the rightmost first.
        if _RANK_WIDTH + sum(map(needs, kept)) > width:
            kept.remove(column)
    return kept
