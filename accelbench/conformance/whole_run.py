"""The last check: `bench run` itself, in which no two steps share a process."""

from __future__ import annotations

import sys
from pathlib import Path

from accelbench import report_file
from accelbench.conformance.checks import Outcome
from accelbench.conformance.child import Ended
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice
from accelbench.verification.verify import verify

# An option may name a path from the user's folder, whose modules must not shadow ours.
_BENCH_IN_FOLDER = """import os, sys
sys.path[:] = filter(None, sys.path)
os.chdir(sys.argv.pop(1))
from accelbench.__main__ import main
main()"""


def command(choice: BackendChoice, model: Path, report: Path) -> list[str]:
    return [
        *(sys.executable, "-c", _BENCH_IN_FOLDER, choice.working_dir),
        *("run", "--private", "--no-power", "--batches=1", "--repeats=0", "--min-seconds=0.05"),
        *(f"--models={model}", f"--report={report}", f"--backend={choice.label}", "--threads=1"),
        *(f"--option={key}={value}" for key, value in choice.options.items()),
        *([f"--python={choice.python}"] if choice.python else []),
    ]


def outcome(report: Path, ended: Ended) -> Outcome:
    if problem := _problem(report, ended):
        return Outcome(check="run", status="failed", detail=one_line(problem, 600))
    return Outcome(check="run", status="passed", detail="`bench run` gives a report that verifies")


def _problem(path: Path, ended: Ended) -> str | None:
    try:
        report = report_file.read(path)
    except InputError:
        return f"`bench run` {ended.how}"
    for run in (run for result in report.results for run in result.batches):
        if run.reason and run.reason.kind != "cancelled":
            return f"`bench run` skipped it ({run.reason.kind}): {run.reason.detail}"
        if not run.reason and not (run.check and run.check.passed):
            why = run.check.detail if run.check else run.null_reasons.get("check")
            return f"its outputs did not pass in `bench run`: {why}"
    if ended.status != 0:
        return f"`bench run` {report.interrupted or ended.how}"
    if problems := verify(report):
        return f"its report does not verify: {problems[0].key} {problems[0].problem}"
    return None
