"""`bench fleet status`."""

from __future__ import annotations

import anyio
import click

from accelbench.cli import terminal
from accelbench.cli.flags import user_path
from accelbench.cli.progress import clock_time
from accelbench.cli.terminal import text
from accelbench.client.address import Paired
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.fleet import plan
from accelbench.fleet.status import BoardStatus, survey
from accelbench.ranking.grouping import grouped
from accelbench.report_file import to_json


def status_command(path: str | None, as_json: bool) -> int:
    if path is not None:
        boards = list(plan.read(user_path(path)).boards.values())
    elif not (boards := sorted({plan.Board(one.name, one.name) for one in Paired().boards})):
        raise InputError(
            "No board is paired. Give `bench fleet status` a plan, or see `bench pair`."
        )
    found = anyio.run(survey, boards)
    if as_json:
        click.echo(to_json(found), nl=False)
    else:
        _print(found)
    return DONE if all(one.reachable for one in found) else ANSWER_IS_NO


def _print(found: list[BoardStatus]) -> None:
    out = terminal.console()
    table = terminal.table("board", "pool", "reachable", "version", "job", "queued", "°C", left=5)
    for one in found:
        cells = (
            one.board,
            one.pool or "-",
            "yes" if one.reachable else "no",
            one.version or "-",
            _job(one),
            "-" if one.queued is None else str(one.queued),
            "-" if one.temperature_c is None else f"{one.temperature_c:.0f}",
        )
        table.add_row(*(text(cell, "" if one.reachable else "red") for cell in cells))
    out.print(table)
    for one in found:
        if not one.reachable:
            out.print(text(f"{one.board}:", "bold red"), text(one.null_reasons["version"]))
    unread = (one for one in found if one.reachable and one.temperature_c is None)
    for why, same in grouped(unread, lambda one: one.null_reasons.get("temperature_c")).items():
        out.print(text(f"No temperature of {', '.join(one.board for one in same)}: {why}", "dim"))


def _job(one: BoardStatus) -> str:
    if (job := one.job) is None:
        return "idle" if one.reachable else "-"
    left = "" if job.remaining_s is None else f", {clock_time(job.remaining_s)} left"
    return f"{job.id} {job.study or job.kind} of {', '.join(job.models)}{left}"
