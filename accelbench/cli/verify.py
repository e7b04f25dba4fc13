"""`bench verify`."""

from __future__ import annotations

from pathlib import Path

import click

from accelbench import report_file
from accelbench.cli.flags import user_path
from accelbench.comparing.verify import verify_comparison
from accelbench.comparison import Comparison
from accelbench.errors import InputError, one_line
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.report import Report
from accelbench.verification.discrepancy import Discrepancy
from accelbench.verification.verify import verify

_MOST_SHOWN = 40


def verify_command(path: str, as_json: bool) -> int:
    try:
        problems = _problems(user_path(path))
    except report_file.MalformedReportError as error:
        problems = [Discrepancy(error.key, f"is malformed: {error.problem}")]
    if as_json:
        listed = [problem._asdict() for problem in problems]
        click.echo(report_file.to_json({"verified": not problems, "problems": listed}), nl=False)
    elif problems:
        for key, problem in problems[:_MOST_SHOWN]:
            click.echo(one_line(f"{key} {problem}"))
        more = f", of which the first {_MOST_SHOWN} are shown" * (len(problems) > _MOST_SHOWN)
        count = f"{len(problems)} discrepanc{'y' if len(problems) == 1 else 'ies'}"
        click.echo(one_line(f"{path} does not verify: {count}{more}.", 2000))
    else:
        click.echo(one_line(f"{path} verifies: every figure follows from its evidence.", 2000))
        click.echo("That shows it is self-consistent, not that it is authentic.")
    return ANSWER_IS_NO if problems else DONE


def _problems(path: Path) -> list[Discrepancy]:
    found = report_file.read_any(path)
    if isinstance(found, Report):
        return verify(found)
    if isinstance(found, Comparison) and found.evidence:
        return verify_comparison(found, found.evidence)
    raise InputError(
        f"{path} has no evidence to compute from. "
        "Give a run's or a soak's report, or a comparison of two models."
    )
