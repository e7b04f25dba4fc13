"""How far the boards of a pool differ on the same work, and which is out of line."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from accelbench.fleet.brief import Brief
from accelbench.fleet.job import work_in
from accelbench.fleet.titles import told_apart
from accelbench.ranking.grouping import grouped
from accelbench.report import NullReasons, Record

LEAST_PERCENT = 5.0
_DEVIATIONS = 4.0
_MAD_TO_DEVIATION = 1.4826
_LEAST_BOARDS, _BOARDS_THAT_SHOW_SCATTER = 3, 5
# Fewer boards than this do not show how much a process varies by chance; only repeats do.
_BOARDS_THAT_SHOW_CHANCE, _LEAST_PROCESSES = 12, 3


class BoardFigure(Record, frozen=True, kw_only=True):
    board: str
    p50_ms: float | None  # The median of its processes.
    processes: int
    off_percent: float | None  # From the pool's median; positive is slower.
    out_of_line: bool | None
    notes: list[str]
    unlike: list[str]  # What it ran with, and most of the pool did not.
    reports: list[str]
    null_reasons: NullReasons


class PoolSpread(Record, frozen=True, kw_only=True):
    pool: str
    work: str
    title: str
    batch: int | None
    median_p50_ms: float | None
    spread_percent: float | None  # From the quickest board to the slowest, of the median.
    limit_percent: float | None  # A board further off than this is out of line.
    boards: list[BoardFigure]
    null_reasons: NullReasons


def spreads(
    pools: Mapping[str, Sequence[str]],
    reports: Iterable[tuple[str, Brief]],
    titles: Mapping[str, str] | None = None,
) -> list[PoolSpread]:
    """For the work that two or more boards of a pool have done. Reports come with their names."""
    by_board = grouped(reports, lambda one: one[1].board)
    found = []
    for pool, boards in pools.items():
        theirs = (one for board in boards for one in by_board.get(board, ()))
        shared = {
            work: each
            for work, done in grouped(theirs, lambda one: work_in(one[0])).items()
            if work and len(each := grouped(done, lambda one: one[1].board)) > 1
        }
        named = titles or told_apart({work: _usual(each) for work, each in shared.items()})
        found += [_spread(pool, work, named[work], each) for work, each in shared.items()]
    return sorted(found, key=lambda one: (one.pool, one.title, one.work))


def _usual(done: Mapping[str, list[tuple[str, Brief]]]) -> tuple[str, list[str]]:
    """The commonest title, and the settings that most boards had."""
    titles = Counter(reports[0][1].title for reports in done.values())
    boards = Counter(words for reports in done.values() for words in _setup(reports))
    return titles.most_common(1)[0][0], [one for one in boards if 2 * boards[one] > len(done)]


def _setup(reports: list[tuple[str, Brief]]) -> list[str]:
    return list(dict.fromkeys(words for _, one in reports for words in one.setup))


def _spread(
    pool: str, work: str, title: str, done: Mapping[str, list[tuple[str, Brief]]]
) -> PoolSpread:
    briefs = {board: [one for _, one in reports] for board, reports in done.items()}
    # One batch for all, since boards that are alike can still differ in their operating points.
    points = Counter(
        one.operating_point for own in briefs.values() for one in own if not one.problem
    )
    batch = max(points, key=lambda one: (points[one], one), default=None)
    processes = {
        board: [ms for one in own for ms in one.p50_ms.get(batch or 0, ())]
        for board, own in briefs.items()
    }
    medians = {board: statistics.median(own) for board, own in processes.items() if own}
    middle = statistics.median(medians.values()) if medians else None
    limit, why_not = _limit_percent([own for own in processes.values() if own])
    sound = [board for board in medians if not any(one.problem for one in briefs[board])]
    _, usual = _usual(done)

    def figure(board: str) -> BoardFigure:
        own, reasons = processes[board], {}
        problems = [one.problem for one in briefs[board] if one.problem]
        off = 100 * (medians[board] / middle - 1) if own and middle else None
        if off is None:
            problems = problems or [f"it did not measure batch {batch}"]
            reasons = dict.fromkeys(("p50_ms", "off_percent"), problems[0])
        out: bool | None = None
        if problems:
            out = True if 2 * len(sound) > len(done) else None
        elif off is not None and limit is not None and middle:
            # Each of its processes must be off too, or one of them could make it so.
            nearest = 100 * ((min(own) if off > 0 else max(own)) / middle - 1)
            out = abs(off) > limit and nearest * off > 0 and abs(nearest) > limit / 2
            if out and len(own) < _LEAST_PROCESSES and len(medians) < _BOARDS_THAT_SHOW_CHANCE:
                out, reasons = (
                    None,
                    {"out_of_line": "it has too few processes at this batch to tell"},
                )
        if out is None:
            reasons.setdefault("out_of_line", "most boards have a problem" if problems else why_not)
        symptoms = (symptom for one in briefs[board] for symptom in one.symptoms)
        return BoardFigure(
            board=board,
            p50_ms=medians.get(board),
            processes=len(own),
            off_percent=off,
            out_of_line=out,
            notes=list(dict.fromkeys((*problems, *symptoms))),
            unlike=[words for words in _setup(done[board]) if words not in usual],
            reports=[name for name, _ in done[board]],
            null_reasons=reasons,
        )

    reasons = {} if limit else {"limit_percent": why_not}
    if len(medians) < 2:
        nulls = ("spread_percent",) if medians else ("spread_percent", "median_p50_ms", "batch")
        reasons |= dict.fromkeys(nulls, "fewer than two boards measured it")
    extent_ms = max(medians.values()) - min(medians.values()) if len(medians) > 1 else None
    return PoolSpread(
        pool=pool,
        work=work,
        title=title,
        batch=batch,
        median_p50_ms=middle,
        spread_percent=100 * extent_ms / middle if middle and extent_ms is not None else None,
        limit_percent=limit,
        boards=list(map(figure, done)),
        null_reasons=reasons,
    )


def _limit_percent(boards: Sequence[Sequence[float]]) -> tuple[float | None, str]:
    """Well past how much boards differ, and how much a board's median moves by chance."""
    if len(boards) < _LEAST_BOARDS:
        return None, f"it takes {_LEAST_BOARDS} boards to tell which is the odd one"
    repeated = [own for own in boards if len(own) >= _LEAST_PROCESSES]
    if not repeated and len(boards) < _BOARDS_THAT_SHOW_CHANCE:
        return None, f"it takes repeats = {_LEAST_PROCESSES} or more to tell a board from chance"
    medians = [statistics.median(own) for own in boards]
    middle = statistics.median(medians)
    between = 0.0
    if len(boards) >= _BOARDS_THAT_SHOW_SCATTER:
        between = _MAD_TO_DEVIATION * statistics.median(abs(one / middle - 1) for one in medians)
    # A median of n varies about 1.25 times as much as their mean.
    chance = [
        1.25 * statistics.stdev(own) / statistics.median(own) / len(own) ** 0.5 for own in repeated
    ]
    return max(
        LEAST_PERCENT, 100 * _DEVIATIONS * max(between, statistics.median(chance or [0]))
    ), ""
