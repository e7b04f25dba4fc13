"""The files that `bench compare` reads, and which of their results it means."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from accelbench import environment, identity, report_file
from accelbench.cli.compare_sides import Settings
from accelbench.comparing import saved
from accelbench.comparing.verify import verify_comparison
from accelbench.comparison import FORMAT, ROLES, Comparison
from accelbench.errors import InputError, one_line
from accelbench.protocol import CompareSpec
from accelbench.redact import without_secrets
from accelbench.report import RULES, Header, Report, Result
from accelbench.soak_report import SoakReport
from accelbench.verification.discrepancy import Discrepancy
from accelbench.verification.verify import verify
from accelbench.zoo import catalogue


def earlier(path: Path, *, is_judged_anew: bool) -> Comparison:
    found = report_file.read_any(path)
    if not isinstance(found, Comparison):
        raise InputError(f"There is nothing to compare {path} with. Name a second report.")
    if is_judged_anew:
        raise InputError(
            f"{path} stopped by its own threshold, at its own batch. To change them, compare again."
        )
    if found.evidence:
        _require_sound(path, verify_comparison(found, found.evidence))
    return found


def compared(
    files: Sequence[Path],
    model: str | None,
    backends: Sequence[str],
    settings: Settings,
    asked: CompareSpec,
) -> Comparison:
    """One file is both sides, for a run of several backends."""
    files = (files[0], files[-1])
    for role, own in zip(ROLES, settings, strict=True):
        if other := next((key for key in own if key != "backend"), None):
            raise InputError(
                f"A saved run's {other} cannot be changed. --{role} takes only backend=NAME here."
            )
    read = functools.cache(_run)  # So that a result of both sides is known as one.
    reports = list(map(read, files))
    first, second = (
        _matching(file, report, model, own.get("backend", backends))
        for file, report, own in zip(files, reports, settings, strict=True)
    )
    results = _counterparts(files, first, second)
    baseline, candidate = map(saved.Run, map(str, files), reports, results)
    header = Header(
        format=FORMAT,
        rules=RULES,
        device=candidate.report.device,
        versions=environment.versions(),
        command=["bench", *map(without_secrets, sys.argv[1:])],
        clock=identity.read_clock(),
    )
    return saved.compare(header, baseline, candidate, asked.threshold_percent, asked.batch)


def _run(path: Path) -> Report:
    report = report_file.read(path)
    if isinstance(report, SoakReport):
        raise InputError(f"{path} is a soak's report. Give a file that `bench run` wrote.")
    _require_sound(path, verify(report))
    return report


def _require_sound(path: Path, problems: Sequence[Discrepancy]) -> None:
    if problems:
        key, problem = problems[0]
        raise InputError(f"{path} does not verify: {key} {problem}. Use an unedited copy.")


def _matching(
    file: Path, report: Report, model: str | None, backends: Sequence[str]
) -> list[Result]:
    entry = model and catalogue.find(model)
    name = entry.name if entry else model and model.lower().removesuffix(".onnx")
    labels = {one.strip().lower() for one in backends}
    found = [
        result
        for result in report.results
        if name in (None, result.model.name.lower())
        and (not labels or labels & {result.backend.name, result.backend.label})
    ]
    if not found:
        raise InputError(f"{file} has no such result. It has {_listed(report.results)}.")
    return found


def _counterparts(
    files: Sequence[Path], first: Sequence[Result], second: Sequence[Result]
) -> tuple[Result, Result]:
    """The only two that there are, or that are of one model, or of one model and backend."""
    pairs = [(one, other) for one in first for other in second if one is not other]
    if not pairs:
        raise InputError(
            f"Both sides are the same result of {files[0]}. Name a second report, or another "
            "of its backends with --candidate backend=NAME."
        )
    of_model = [(one, other) for one, other in pairs if one.model.name == other.model.name]
    alike = [(one, other) for one, other in of_model if one.backend.label == other.backend.label]
    for choice in (pairs, of_model, alike):
        if len(choice) == 1:
            return choice[0]
    file, several = (files[0], first) if len(first) > 1 else (files[1], second)
    raise InputError(
        f"{file} has several results: {_listed(several)}. Choose one with --models NAME, "
        "--backend NAME, or a side's own such as --candidate backend=NAME."
    )


def _listed(results: Sequence[Result]) -> str:
    return one_line(", ".join(f"{one.model.name} on {one.backend.label}" for one in results))
