"""Leaderboards as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterator

from accelbench.cli import standings
from accelbench.cli.markdown import escaped, table
from accelbench.cli.standings import Standings
from accelbench.ranking.board import Board
from accelbench.ranking.rows import place


def to_markdown(found: Standings) -> str:
    blocks = [block for board in found.models for block in _board(board)]
    if found.soaks:
        soaks = [
            (
                soak.device,
                ", ".join(soak.models),
                soak.outcome,
                soak.detail,
                soak.file,
                ", ".join(soak.backends),
            )
            for soak in found.soaks
        ]
        headers = ("Device", "Models", "Verdict", "Why", "File", "Backend")
        blocks += ["## Soaks", table(headers, soaks)]
    if found.unused:
        reasons = [(unused.file, unused.reason) for unused in found.unused]
        blocks += ["## Files not used", table(("File", "Why"), reasons)]
    blocks += map(escaped, standings.legend(found))
    return "\n\n".join(blocks) + "\n"


def _board(board: Board) -> Iterator[str]:
    yield f"## {escaped(board.title)}"
    yield from map(escaped, standings.usual(board))
    for group in board.groups:
        yield f"### {escaped(group.title)}"
        yield group.note
        shown = standings.shown_columns(board, group)
        rows = [
            (
                place(row),
                *(standings.cell(row, one) for one in shown),
                "; ".join(standings.remarks(row)),
            )
            for row in group.rows
        ]
        numbers = [index for index, column in enumerate(shown, 1) if column.better]
        yield table(("Rank", *map(standings.heading, shown), "Notes"), rows, numbers)
