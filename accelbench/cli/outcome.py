"""The end of a command that brings a report: save it, show it, and give the exit status."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from accelbench import report_file
from accelbench.cli import progress, summary, terminal
from accelbench.comparison import Comparison
from accelbench.diagnosis_report import Diagnosis
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE, INTERRUPTED
from accelbench.protocol import JobInfo
from accelbench.report import Report, Study
from accelbench.soak_report import SoakReport


class Fetched(NamedTuple):
    report: Report | Study
    text: str  # As the supervisor wrote it, with whatever a newer one adds.

    @classmethod
    def parse(cls, data: bytes) -> Fetched:
        report = report_file.from_table(json.loads(data), "The board's report")
        return cls(report, report_file.to_json(msgspec.Raw(data)))

    def has_work(self) -> bool:
        if isinstance(self.report, Study):
            return self.report.has_work()
        if isinstance(self.report, SoakReport):
            return self.report.soak.load_s > 0
        return any(batch.evidence for result in self.report.results for batch in result.batches)


class Ending(NamedTuple):
    job: JobInfo | None
    fetched: Fetched | None
    stopped: bool  # By a signal to this command.
    problem: str | None = None  # Why the job ended early.
    left: str | None = None  # What to say if the command ends without the job.


def deliver(
    ending: Ending,
    destination: report_file.Destination,
    as_json: bool,
    *,
    partial_will_do: bool = False,
) -> int:
    job, fetched = ending.job, ending.fetched
    if ending.left:
        progress.say(ending.left)
        return INTERRUPTED if ending.stopped else ANSWER_IS_NO
    if job and job.bad_input and not (fetched and fetched.has_work()):
        raise InputError(job.reason)
    done = job is not None and job.state == "done"
    if fetched and not done and not fetched.has_work() and destination.would_replace():
        fetched = None
    path, saved_as_asked = _save(fetched, destination) if fetched else (None, True)
    if ending.problem:
        kept = "What was finished is saved." if fetched else "Nothing had been measured."
        what = "job" if job and job.study else job.kind if job else "run"
        progress.say(f"The {what} ended early: {ending.problem}. {kept}")
    elif job and not done:
        so_far = "this is its report so far" if fetched else "it has measured nothing yet"
        progress.say(f"Job {job.id} is {job.state}; {so_far}.")
    if fetched and path:
        _show(fetched, path, as_json)
    if ending.stopped and not done:
        return INTERRUPTED
    acceptable = done or (partial_will_do and job is not None and job.state != "failed")
    good = fetched and saved_as_asked and acceptable and _is_good(fetched.report, done)
    return DONE if good else ANSWER_IS_NO


def _show(fetched: Fetched, path: Path, as_json: bool) -> None:
    if isinstance(fetched.report, Study):
        if as_json:
            click.echo(fetched.text, nl=False)
        else:
            _print_study(fetched.report)
        terminal.console(stderr=as_json).print(terminal.text(f"Saved to {path}"), soft_wrap=True)
    elif as_json:
        click.echo(fetched.text, nl=False)
        summary.print_warnings_and_path(fetched.report, path, stderr=True)
    elif isinstance(fetched.report, SoakReport):
        from accelbench.cli.soak_summary import print_soak_summary

        print_soak_summary(fetched.report, path)
    else:
        summary.print_summary(fetched.report, path)


def _print_study(study: Study) -> None:
    if isinstance(study, Comparison):
        from accelbench.cli.compare_summary import print_comparison

        print_comparison(study)
    elif isinstance(study, Diagnosis):
        from accelbench.cli.diagnose_summary import print_diagnosis

        print_diagnosis(study)


def _save(fetched: Fetched, destination: report_file.Destination) -> tuple[Path, bool]:
    try:
        return destination.save(*fetched), True
    except OSError as error:
        problem = f"bench: The report could not be saved where it was meant to go: {error}."
    try:
        path = report_file.rescue(*fetched)
    except OSError:
        click.echo(f"{problem} It follows on standard output.", err=True)
        click.echo(fetched.text, nl=False)
        raise click.exceptions.Exit(ANSWER_IS_NO) from None
    click.echo(f"{problem} It is in {path} instead.", err=True)
    return path, False


def _is_good(report: Report | Study, done: bool) -> bool:
    if isinstance(report, Study):
        return report.is_good()
    if isinstance(report, SoakReport):
        return report.soak.verdict.outcome == ("passed" if done else "unfinished")
    return all(
        (result.headline is not None or not done)
        and all(run.status != "wrong_output" for run in (*result.batches, *result.repeats))
        for result in report.results
    )
