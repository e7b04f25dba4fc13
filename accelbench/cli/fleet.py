"""`bench fleet PLAN`."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Sequence

import click

from accelbench import results_folder
from accelbench.cli import fleet_output, progress
from accelbench.cli.flags import user_path
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE, INTERRUPTED
from accelbench.fleet import matrix, plan
from accelbench.fleet.folder import Folder
from accelbench.fleet.job import FleetJob
from accelbench.fleet.outcome import Outcome, Tally
from accelbench.report_file import to_json


def fleet_command(
    path: str, results: str | None, dry_run: bool, scheduler: str | None, as_json: bool
) -> int:
    began = time.monotonic()
    given = plan.read(user_path(path))
    jobs = matrix.jobs_of(given)
    folder = Folder(user_path(results or results_folder.DEFAULT))
    if dry_run:
        if not scheduler:
            _mention_unpaired(given, jobs)
        _show(Tally(given, jobs, folder).outcome(None), as_json)
        return DONE
    if importlib.util.find_spec("distributed") is None:
        raise InputError("A fleet is run by Dask. Install it: pip install 'accelbench[fleet]'")
    from accelbench.cli import fleet_run
    from accelbench.fleet import cluster

    if scheduler is None:  # A lab's workers have pairings of their own.
        cluster.make_room(len(given.addresses(given.boards_for(job.target for job in jobs))))
    else:
        scheduler = cluster.scheduler_address(scheduler)
    with folder.held() as run_id:
        folder.note_pools(given.pools)
        tally = Tally(given, jobs, folder)
        ending = fleet_run.attend(given, tally, folder, run_id, scheduler)
        outcome = tally.outcome(time.monotonic() - began, ending.stopped)
    _show(outcome, as_json)
    if ending.by_signal and any(job.state == "stopped" for job in outcome.jobs):
        return INTERRUPTED
    return DONE if all(job.report and not job.problem for job in outcome.jobs) else ANSWER_IS_NO


def _mention_unpaired(given: plan.Plan, jobs: Sequence[FleetJob]) -> None:
    """Not a refusal: a plan may be written on one machine and run on another."""
    try:
        given.addresses(given.boards_for(job.target for job in jobs))
    except InputError as error:
        progress.say(f"A real run would stop at {error}")


def _show(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        click.echo(to_json(outcome), nl=False)
    elif outcome.elapsed_s is None:
        fleet_output.print_work(outcome)
    else:
        fleet_output.print_outcome(outcome)
