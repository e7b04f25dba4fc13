"""One ranking as a table that fits the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from accelbench.cli import standings, terminal
from accelbench.cli.terminal import text
from accelbench.ranking import columns
from accelbench.ranking.board import Group
from accelbench.ranking.columns import Column
from accelbench.ranking.rows import Row, place

_RANK = Column(key="rank", title="Rank")
_FOLDED_WIDTH = 18  # A device's name may take several lines; a number may not.
_PADDING = 2
# What the rows are ranked on, and the batch, without which no latency can be compared.
_VITAL = ("total", "paced_p99_ms", "batch")

Cell = tuple[str, str]  # A line, and what stands under it.


class Fitted(NamedTuple):
    table: Table
    lost_columns: bool


def fit(group: Group, wanted: Sequence[Column], width: int) -> Fitted:
    """A row takes two lines before any column goes, and no number is ever cut."""
    wanted = [_RANK] * (group.standing == "ranked") + list(wanted)
    cells = {column: [(_flat(row, column), "") for row in group.rows] for column in wanted}
    if _width(cells) > width:
        unfolded = [one for one in wanted if one.key not in ("backend", "precision")]
        cells = {one: [_stacked(row, one) for row in group.rows] for one in unfolded}
    count = len(cells)
    figures = [column for column in reversed(cells) if column.better]
    for column in sorted(figures, key=lambda one: _worth(one, cells[one])):
        if _width(cells) > width:
            del cells[column]
    words = sum(column.better is None for column in cells)
    table = terminal.table(*map(standings.heading, cells), left=words)
    for row in zip(*cells.values(), strict=True):
        table.add_row(*map(_drawn, row))
    for column, drawn in zip(cells, table.columns, strict=True):
        drawn.no_wrap = column.key != "device"
    return Fitted(table, len(cells) < count)


def _flat(row: Row, column: Column) -> str:
    return place(row) if column is _RANK else standings.cell(row, column)


def _stacked(row: Row, column: Column) -> Cell:
    if column.key == "device":
        keys = ["backend"] + ["precision"] * (row.rank is None)  # A ranking's title has it.
        runs_on = (str(row.values[key]) for key in keys if row.values[key])
        return standings.device(row), ", ".join((*runs_on, *standings.setup(row)))
    first, _, rest = _flat(row, column).partition(" ")
    return first, rest.strip("()")


def _drawn(cell: Cell) -> Text:
    first, under = cell
    return Text.assemble(text(first), "\n", text(under, "dim")) if under else text(first)


def _width(cells: dict[Column, list[Cell]]) -> int:
    def needs(column: Column) -> int:
        lines = (standings.heading(column), *(line for cell in cells[column] for line in cell))
        widest = max(map(cell_len, lines))
        return _PADDING + (min(widest, _FOLDED_WIDTH) if column.key == "device" else widest)

    return sum(map(needs, cells))


def _worth(column: Column, cells: Sequence[Cell]) -> tuple[bool, ...]:
    """The empty ones go first, and among equals the rightmost."""
    distinct = {first for first, _ in cells}
    return (
        distinct != {"-"},
        column.key in _VITAL,
        column.essential,
        len(distinct) > 1,
        column in columns.MEASURED,
    )
