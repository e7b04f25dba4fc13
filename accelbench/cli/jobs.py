"""`bench jobs`, `watch`, `result`, `cancel` and `delete`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from accelbench import protocol as p
from accelbench.cli import attend, outcome, terminal
from accelbench.cli.flags import user_path
from accelbench.cli.progress import clock_time
from accelbench.cli.stopping import Stop
from accelbench.client import address
from accelbench.client.session import Session
from accelbench.exit_codes import DONE
from accelbench.report_file import Destination, to_json


def jobs_command(remote: str | None, as_json: bool) -> int:
    jobs = attend.ask(address.find(remote), lambda session: session.call(p.ListJobs(), p.Jobs)).jobs
    if as_json:
        click.echo(to_json(jobs), nl=False)
    elif not jobs:
        click.echo("No jobs.")
    else:
        table = terminal.table("job", "state", "kind", "models", "submitted, UTC", "", left=6)
        for job in jobs:
            kind, when = job.study or job.kind, job.submitted[:16].replace("T", " ")
            cells = (job.id, job.state, kind, ", ".join(job.models), when, _remark(job))
            table.add_row(*map(terminal.text, cells))
        for index in (0, 1, 2, 4):
            table.columns[index].no_wrap = True
        terminal.console().print(table)
    return DONE


def watch_command(job: str, remote: str | None, report: str | None, as_json: bool) -> int:
    where, destination = address.find(remote), _destination(report)
    return outcome.deliver(attend.watched(where, remote, job, Stop()), destination, as_json)


def result_command(job: str, remote: str | None, report: str | None, as_json: bool) -> int:
    where, destination = address.find(remote), _destination(report)
    ending = attend.ask(where, lambda session: attend.fetch(session, job))
    return outcome.deliver(ending, destination, as_json, partial_will_do=True)


def cancel_command(job: str, remote: str | None, as_json: bool) -> int:
    where = address.find(remote)
    info = attend.ask(where, lambda session: session.call(p.Cancel(job=job), p.JobStatus)).job
    if as_json:
        click.echo(to_json(info), nl=False)
    elif info.state == "cancelled":
        click.echo(f"Job {info.id} is cancelled. `bench result` has whatever it measured.")
    else:
        click.echo(f"Job {info.id} had already ended: {info.state}.")
    return DONE


def delete_command(jobs: Sequence[str], remote: str | None, as_json: bool) -> int:
    async def delete(session: Session) -> list[p.JobInfo]:
        # All are found first, so that a mistyped one leaves the others as they were.
        found = [(await session.call(p.Status(job=job), p.JobStatus)).job for job in jobs]
        for info in sorted(found, key=lambda one: one.state in p.ENDED):
            await session.call(p.Delete(job=info.id), p.Deleted)
            click.echo(f"Deleted job {info.id} and its result.", err=as_json)
        return found

    deleted = attend.ask(address.find(remote), delete)
    if as_json:
        click.echo(to_json(deleted), nl=False)
    return DONE


def _destination(report: str | None) -> Destination:
    return Destination(None if report is None else user_path(report), 1, [])


def _remark(job: p.JobInfo) -> str:
    if job.remaining_s is not None:
        return f"{clock_time(job.remaining_s)} left"
    if job.state == "failed":
        return job.reason or ""
    return f"verdict: {job.verdict}" if job.verdict else ""
