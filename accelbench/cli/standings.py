"""What `bench leaderboard` and `bench export` both show, and the words for a table's cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from accelbench import results_folder
from accelbench.cli.flags import split_names, user_path
from accelbench.cli.terminal import number
from accelbench.errors import InputError, one_line, suggest
from accelbench.ranking import columns
from accelbench.ranking.board import Board, Group, boards
from accelbench.ranking.columns import Column
from accelbench.ranking.comparable import Subject
from accelbench.ranking.entries import Entry, SoakEntry
from accelbench.ranking.rows import Row
from accelbench.ranking.words import PREFILL, TIMER_GAP, VERIFIED
from accelbench.report import Record
from accelbench.results_folder import Source, Unused
from accelbench.zoo import catalogue

_SHORTEST_HASH = 6
_TIES = "A tie gives the places that overlapping spreads leave open."


class Standings(Record, frozen=True, kw_only=True):
    """What `--json` prints."""

    with_power: bool
    note: str = VERIFIED
    models: list[Board]
    soaks: list[SoakEntry]
    unused: list[Unused]


def load(
    reports: Sequence[str], models: Sequence[str], power: bool
) -> tuple[Standings, Sequence[Entry]]:
    found = results_folder.combine(map(results_folder.read, _sources(reports)))
    every, soaks = boards(found.entries, power), list(found.soaks)
    if models and (every or soaks):
        known = [board.model for board in every] + [one for soak in soaks for one in soak.subjects]
        chosen = {one.id for name in split_names(models) for one in _named(name, known)}
        every = [board for board in every if board.model.id in chosen]
        soaks = [soak for soak in soaks if any(one.id in chosen for one in soak.subjects)]
    standings = Standings(with_power=power, models=every, soaks=soaks, unused=list(found.unused))
    return standings, found.entries


def nothing_in(reports: Sequence[str]) -> str:
    return results_folder.nothing_in(", ".join(reports) or results_folder.DEFAULT)


def _sources(reports: Sequence[str]) -> Iterator[Source]:
    usual = Path(results_folder.DEFAULT)
    if not reports or [*map(Path, reports)] == [usual]:  # Before the first run, it is not there.
        results_folder.require_folder(usual)
        yield from results_folder.find(usual)
        return
    for path in map(user_path, reports):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give reports, or folders that hold them.")
        if path.is_dir():
            prefix = f"{path}/" * (len(reports) > 1)
            yield from (one._replace(name=prefix + one.name) for one in results_folder.find(path))
        else:
            yield Source(path, str(path))


def _named(name: str, known: Sequence[Subject]) -> list[Subject]:
    def bare(text: str) -> str:
        stem = text.lower().removesuffix(".onnx")
        return "".join(char for char in stem if char not in "-_.")

    tier = [entry.name for entry in catalogue.group(name)]
    found = [
        model
        for model in known
        if bare(name) in (bare(model.name), bare(model.name.rpartition("/")[2]))
        or (model.official and model.name in tier)
        or (len(name) >= _SHORTEST_HASH and (model.sha256 or "").startswith(name.lower()))
    ]
    if not found:
        hint = suggest(name, [model.name for model in known])
        raise InputError(f"No result is of the model {one_line(name, 60)!r}. {hint}")
    return found


def usual(board: Board) -> Iterator[str]:
    if board.usual_setup or board.usual_by_backend:
        yield f"Unless marked: {'; '.join(board.usual_setup)}".strip()
    for backend, own in board.usual_by_backend.items():
        yield f"On {backend}: {'; '.join(own)}"


def heading(column: Column) -> str:
    return f"{column.title} {column.unit}".strip()


def device(row: Row) -> str:
    return str(row.values["device"] or "unnamed")


def setup(row: Row) -> list[str]:
    streams = f"{row.streams} streams of " * (row.streams > 1)
    return [f"{streams}{row.threads} thread{'s' * (row.threads != '1')}", *row.differences]


def label(row: Row, extras: Sequence[str] = ()) -> str:
    return f"{device(row)} ({', '.join((*extras, *setup(row)))})"


def cell(row: Row, column: Column) -> str:
    value = row.values[column.key]
    if column.key == "device":
        return label(row)
    if column.key == "total" and row.percent_of_first is not None:
        return f"{row.percent_of_first:.0f}% of first"
    if value is None or isinstance(value, str) or column is columns.BATCH:
        return "-" if value is None else str(value)
    text = row.marks.get(column.key, "") + number(value)
    if column.key == "total" and number(row.total_low) != number(row.total_high):
        return f"{text} ({number(row.total_low)} to {number(row.total_high)})"
    return text


def remarks(row: Row) -> list[str]:
    parts = [*row.reasons, *row.cautions]
    if len(row.runs) > 1:
        parts.append(f"median of {len(row.runs)} runs")
    if row.power_source:
        parts.append(f"watts from {row.power_source}, scope {row.power_scope}")
    if row.standing != "ranked":
        parts.append(f"in {row.file}")
    return parts


def shown_columns(board: Board, group: Group) -> list[Column]:
    """A group with no figures has only words, and an unscored one no subscores."""
    filled = {key for row in group.rows for key, value in row.values.items() if value is not None}
    if "total" in filled:
        filled |= {column.key for column in columns.SCORES}
    if columns.BATCH.key in filled:
        filled |= {column.key for column in columns.MEASURED if not column.optional}
    if any(row.percent_of_first is not None for row in group.rows):
        filled.add("total")
    return [column for column in board.columns if column.key in filled or column.better is None]


def legend(standings: Standings) -> Iterator[str]:
    rows = [row for board in standings.models for group in board.groups for row in group.rows]
    used = {mark for row in rows for mark in row.marks.values()}
    yield from (f"{mark} {meaning}." for mark, meaning in columns.MARKS.items() if mark in used)
    if any(row.values[columns.PREFILL.key] for row in rows):
        yield PREFILL
    if any(row.values[column.key] for row in rows for column in columns.BLOCKING):
        yield TIMER_GAP
    if any(row.rank != row.rank_to for row in rows):
        yield _TIES
    yield "A dash is a figure that was not measured; --json gives the reason."
    yield VERIFIED
