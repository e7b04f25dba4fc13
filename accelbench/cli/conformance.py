"""`bench conformance`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from accelbench.backends import interpreters, registry
from accelbench.cli import terminal
from accelbench.cli.flags import backend_options
from accelbench.conformance.checks import CHECKS, Status, Verdict
from accelbench.errors import InputError, one_line, suggest
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.job import BackendChoice
from accelbench.report_file import to_json

_STYLES: dict[Status, str] = {"passed": "green", "skipped": "dim", "failed": "bold red"}


def conformance_command(
    backend: str, python: str | None, option: Sequence[str], only: Sequence[str], as_json: bool
) -> int:
    choice, wanted = _choice(backend, python, option), _wanted(only)
    from accelbench.conformance.suite import judge

    errors = terminal.console(stderr=True)
    with errors.status("identity") if errors.is_interactive else nullcontext() as status:
        verdict = judge(
            choice,
            wanted,
            notice=lambda line: errors.print(terminal.text(line), soft_wrap=True),
            progress=status.update if status else lambda _: None,
        )
    if as_json:
        click.echo(to_json(verdict), nl=False)
    else:
        _print(verdict)
    return ANSWER_IS_NO if verdict.conforms is False else DONE


def _choice(backend: str, python: str | None, option: Sequence[str]) -> BackendChoice:
    asked = BackendChoice(
        name="",
        device="",
        options=registry.as_text(backend_options(option)),
        threads=1,
        working_dir=str(Path.cwd()),
        threads_given=True,
        python=None if python is None else interpreters.locate(python, Path.cwd()),
    )
    choice, *more = registry.choose_all(backend, asked)
    if more:
        raise InputError("The suite takes one backend at a time. Run it once for each.")
    if not choice.python:
        registry.require_known(choice.name)
    return interpreters.settled(choice, {})


def _wanted(only: Sequence[str]) -> Sequence[str]:
    names = [name.strip().lower() for value in only for name in value.split(",")]
    for name in names:
        if name not in CHECKS:
            raise InputError(f"There is no check {one_line(name, 60)!r}. {suggest(name, CHECKS)}")
    return names or CHECKS


def _print(verdict: Verdict) -> None:
    out, table = terminal.console(), terminal.table("check", "outcome", "detail", left=3)
    for one in verdict.checks:
        status = terminal.text(one.status, _STYLES[one.status])
        table.add_row(one.check, status, terminal.text(one.detail))
    counts = Counter(one.status for one in verdict.checks)
    tally = ", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status])
    answer = {True: "conforms", False: "does not conform", None: "failed none of these checks"}
    out.print(table)
    out.print()
    out.print(terminal.text(f"{verdict.backend} {answer[verdict.conforms]}: {tally}."))
