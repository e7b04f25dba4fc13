"""`bench leaderboard`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click
from rich.cells import cell_len
from rich.console import Console

from accelbench import results_folder
from accelbench.cli import standings, terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.flags import user_path
from accelbench.cli.terminal import text
from accelbench.ranking.board import Board, Group
from accelbench.ranking.columns import MEASURED, Column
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
    narrowed = [_print_board(out, board) for board in found.models]
    for soak in found.soaks:
        about = f"Soak of {', '.join(soak.models)} on {soak.device}"
        out.print(text(f"{about}: {soak.outcome}; {soak.detail}; in {soak.file}"))
    for unused in found.unused:
        out.print(text("Not used:", "bold yellow"), text(unused.reason))
    if any(narrowed):
        out.print(text("A wider terminal, or a pipe, gets more columns.", "dim"))
    if found.models:
        for line in standings.legend(found):
            out.print(text(line, "dim"))
    elif not found.soaks:
        out.print(text(results_folder.nothing_in(folder)))
    return DONE


def _print_board(out: Console, board: Board) -> bool:
    """Whether columns had to be left out."""
    narrowed = False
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
        for line in _remarks(group, shown[0]):
            out.print(text(line, "dim"))
        narrowed |= len(shown) < len(wanted)
    out.print()
    return narrowed


def _remarks(group: Group, device: Column) -> Iterator[str]:
    """What holds for every row is said once."""
    each = [standings.remarks(row) for row in group.rows]
    common = [part for part in each[0] if len(each) > 1 and all(part in own for own in each)]
    if common:
        yield f"All: {'; '.join(common)}"
    for row, parts in zip(group.rows, each, strict=True):
        if own := [part for part in parts if part not in common]:
            yield f"{standings.cell(row, device)}: {'; '.join(own)}"


def _fitting(wanted: Sequence[Column], group: Group, width: int) -> list[Column]:
    """Whole columns go, the empty ones first, so that no number is ever cut."""

    def cells(column: Column) -> list[str]:
        return [standings.cell(row, column) for row in group.rows]

    def needs(column: Column) -> int:
        widest = max(map(cell_len, (standings.heading(column), *cells(column))))
        return _PADDING + (min(widest, _FOLDED_WIDTH) if column.key == "device" else widest)

    def worth(column: Column) -> tuple[bool, ...]:
        distinct = set(cells(column))
        varies = len(distinct) > 1
        vital = column.key == "total" or (varies and column.better is None)
        return distinct != {"-"}, vital, column.essential, varies, column in MEASURED

    kept = list(wanted)
    for column in sorted(wanted[:0:-1], key=worth):  # Among equals, the rightmost first.
        if _RANK_WIDTH + sum(map(needs, kept)) > width:
            kept.remove(column)
    return kept
