"""`bench run`."""

from __future__ import annotations

import signal
import threading
from pathlib import Path

import click

from accelbench import client, report_file
from accelbench.cli.exit_codes import ANSWER_IS_NO, DONE, INTERRUPTED
from accelbench.cli.flags import RunFlags, user_path
from accelbench.report import Report


def run_command(flags: RunFlags) -> int:
    user = flags.load_config()
    job, site = flags.job(user), flags.site(user)
    inputs = [flags.config, flags.reference, *(model.path for model in job.models)]
    destination = report_file.Destination(
        None if flags.report is None else user_path(flags.report),
        len(job.models),
        [user_path(path) for path in inputs if path],
    )
    stop = _stop_on_signals()
    with client.private_supervisor(site) as supervisor:
        # Imported here so that their time passes while the supervisor starts.
        from accelbench.cli import progress, summary

        with progress.display() as show:
            report, interrupted = client.run_job(supervisor, job, show, stop.is_set)
    if report and interrupted and not _has_work(report) and destination.would_replace():
        report = None
    path, saved_as_asked = _save(report, destination) if report else (None, True)
    if interrupted:
        kept = "What was finished is saved." if report else "Nothing had been measured."
        progress.say(f"The run ended early: {interrupted}. {kept}")
    if report and path:
        if flags.as_json:
            click.echo(report_file.to_json(report), nl=False)
            summary.print_warnings_and_path(report, path, stderr=True)
        else:
            summary.print_summary(report, path)
    if interrupted and stop.is_set():
        return INTERRUPTED
    return (
        DONE if report and saved_as_asked and not interrupted and _is_good(report) else ANSWER_IS_NO
    )


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, losing the terminal must not end the run.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stop.set())
    return stop


def _save(report: Report, destination: report_file.Destination) -> tuple[Path, bool]:
    try:
        return destination.save(report), True
    except OSError as error:
        problem = f"bench: The report could not be saved where it was meant to go: {error}."
    try:
        path = report_file.rescue(report)
    except OSError:
        click.echo(f"{problem} It follows on standard output.", err=True)
        click.echo(report_file.to_json(report), nl=False)
        raise click.exceptions.Exit(ANSWER_IS_NO) from None
    click.echo(f"{problem} It is in {path} instead.", err=True)
    return path, False


def _has_work(report: Report) -> bool:
    return any(batch.evidence for result in report.results for batch in result.batches)


def _is_good(report: Report) -> bool:
    return all(
        result.headline is not None
        and all(run.status != "wrong_output" for run in (*result.batches, *result.repeats))
        for result in report.results
    )
