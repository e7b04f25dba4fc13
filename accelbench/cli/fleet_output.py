"""A plan's work, and its outcome, on a terminal."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from accelbench import results_folder
from accelbench.cli import terminal
from accelbench.cli.progress import clock_time
from accelbench.cli.terminal import text
from accelbench.fleet.outcome import JobOutcome, JobState, Outcome
from accelbench.fleet.spread import BoardFigure, PoolSpread
from accelbench.ranking.grouping import grouped

_MOST_NAMED = 4
_ENDINGS: dict[JobState, str] = {
    "done": "done",
    "kept": "done before",
    "failed": "failed",
    "stopped": "not finished",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_work(outcome: Outcome) -> None:
    out, table = terminal.console(), terminal.table("work", "for", "jobs", "to do", "each", left=2)
    for jobs in grouped(outcome.jobs, lambda job: job.work).values():
        to_do = sum(job.state == "missing" for job in jobs)
        targets = _some([job.target for job in jobs])
        cells = (
            jobs[0].title,
            targets,
            f"{len(jobs):,}",
            f"{to_do:,}",
            clock_time(jobs[0].estimate_s),
        )
        table.add_row(*map(text, cells))
    out.print(table)
    _print_troubles(out, outcome.jobs)
    states = Counter(job.state for job in outcome.jobs)
    kept = f"; {states['kept']:,} already in {outcome.results}" * bool(states["kept"])
    out.print(text(f"{states['missing']:,} of {count(len(outcome.jobs), 'job')} to do{kept}."))
    if states["missing"]:
        out.print(text(f"Estimated time: {clock_time(outcome.estimate_s)}."))
        out.print(text("Slow calls, a model's first build and a power meter add to that.", "dim"))


def print_outcome(outcome: Outcome) -> None:
    out = terminal.console()
    for pool, spreads in grouped(outcome.pools, lambda one: one.pool).items():
        _print_pool(out, pool, spreads)
    _print_troubles(out, outcome.jobs)
    states = Counter(job.state for job in outcome.jobs)
    parts = ", ".join(f"{states[key]:,} {word}" for key, word in _ENDINGS.items() if states[key])
    took = clock_time(outcome.elapsed_s or 0)
    out.print(text(f"{count(len(outcome.jobs), 'job')} in {took}: {parts}.", "bold"))
    if states["failed"] or states["stopped"]:
        out.print(text("Running the plan again does only those without a report."))
    if states["done"] or states["kept"]:
        usual = outcome.results == results_folder.DEFAULT
        flag = "" if usual else f" --results {shlex.quote(outcome.results)}"
        out.print(
            text(f"The reports are in {outcome.results}. See them with: bench visualize{flag}")
        )


def _print_pool(out: Console, pool: str, spreads: Sequence[PoolSpread]) -> None:
    table = terminal.table(f"pool {pool}", "boards", "batch", "P50 ms", "spread", "limit", left=1)
    for one in spreads:
        cells = (
            one.title,
            str(sum(board.p50_ms is not None for board in one.boards)),
            str(one.batch or "-"),
            terminal.number(one.median_p50_ms),
            "-" if one.spread_percent is None else f"{one.spread_percent:.1f}%",
            "-" if one.limit_percent is None else f"±{one.limit_percent:.1f}%",
        )
        table.add_row(*map(text, cells))
    out.print(table)
    every = [(one, board) for one in spreads for board in one.boards]
    for one, board in every:
        if board.out_of_line:
            out.print(text("Out of line:", "bold yellow"), text(f"{_how(board)}, at {one.title}"))
    unlike = ((board.board, words) for _, board in every for words in board.unlike)
    for name, own in grouped(dict.fromkeys(unlike), lambda pair: pair[0]).items():
        how = ", ".join(words for _, words in own)
        out.print(text("Unlike its pool:", "bold yellow"), text(f"{name} ran with {how}"))
    untold = (board.null_reasons["out_of_line"] for _, board in every if board.out_of_line is None)
    for why in dict.fromkeys(untold):
        out.print(text(f"Not all were judged: {why}.", "dim"))
    if all(board.out_of_line is False for _, board in every):
        out.print(text("No board is out of line.", "dim"))
    out.print()


def _how(board: BoardFigure) -> str:
    if (off := board.off_percent) is None:
        return f"{board.board}: {'; '.join(board.notes)}"
    notes = f" ({'; '.join(board.notes)})" * bool(board.notes)
    side = "above" if off > 0 else "below"
    return f"{board.board}'s P50 is {abs(off):.1f}% {side} the pool's{notes}"


def _print_troubles(out: Console, jobs: Sequence[JobOutcome]) -> None:
    """Each reason once, with the jobs that it befell."""
    troubled = (job for job in jobs if job.state == "failed" or job.problem)
    for why, same in grouped(troubled, lambda job: job.reason or job.problem or "").items():
        label = "Reported:" if same[0].report else "No report:"
        out.print(text(label, "bold red"), text(why))
        for job in same[:_MOST_NAMED]:
            out.print(" ", text(f"{job.title} on {job.board or job.target}"))
        if len(same) > _MOST_NAMED:
            out.print(" ", text(f"and {len(same) - _MOST_NAMED:,} more; --json lists them", "dim"))


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
