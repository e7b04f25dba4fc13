"""Every device against every model."""

from __future__ import annotations

from collections.abc import Iterable

from accelbench.backend_findings import ELSEWHERE
from accelbench.ranking.board import Board, Group
from accelbench.ranking.entries import Standing
from accelbench.ranking.grouping import grouped
from accelbench.ranking.rows import Row
from accelbench.report import Record

_SHOWN = (
    *("total", "qps", "prefill_tokens_per_s", "p99_ms", "paced_p99_ms"),
    *("batch", "backend", "precision"),
)


class Cell(Record, frozen=True, kw_only=True):
    id: str
    standing: Standing
    basis: str  # The title of its ranking, or why it has none.
    rank: int | None
    rank_to: int | None
    among: int
    values: dict[str, str | float | None]
    marks: dict[str, str]
    surprises: list[str]
    others: int  # The device's other rows on that leaderboard.


def overview(boards: Iterable[Board]) -> dict[str, dict[str, Cell]]:
    """By device, then by the model's id."""
    devices: dict[str, dict[str, Cell]] = {}
    for board in boards:
        rows = [(group, row) for group in board.groups for row in group.rows]
        for device, own in grouped(rows, lambda one: str(one[1].values["device"] or "")).items():
            devices.setdefault(device, {})[board.model.id] = _cell(own)
    return dict(sorted(devices.items(), key=lambda item: item[0].lower()))


def _cell(own: list[tuple[Group, Row]]) -> Cell:
    """Its best set-up in the largest ranking that it is in, or else a typical run."""
    # A paced run's throughput is given, and says nothing of the device.
    free = [one for one in own if one[1].values["qps"] and one[1].values["paced_p99_ms"] is None]
    group, row = (free or own)[0]
    if group.standing == "unofficial":
        row = _typical([one for of, one in free or own if of is group])
    return Cell(
        id=row.id,
        standing=row.standing,
        basis="; ".join(row.reasons) or group.title,
        rank=row.rank,
        rank_to=row.rank_to,
        among=len(group.rows),
        values={key: row.values[key] for key in _SHOWN},
        marks={key: mark for key, mark in row.marks.items() if key in _SHOWN},
        surprises=row.surprises,
        others=len(own) - 1,
    )


def _typical(rows: list[Row]) -> Row:
    """Each backend's median run, and of those the fastest. Another machine's is a last resort."""

    def qps(row: Row) -> float:
        return float(row.values["qps"] or 0)

    here = [row for row in rows if not (row.disclosure and row.disclosure.hardware == ELSEWHERE)]
    alike = grouped(here or rows, lambda row: (row.values["backend"], row.streams)).values()
    return max((sorted(same, key=qps)[(len(same) - 1) // 2] for same in alike), key=qps)
