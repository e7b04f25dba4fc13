"""The little that a leaderboard needs of a report, so that thousands fit in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import field

from accelbench.measure.conclude import conclude
from accelbench.ranking.comparable import Subject, subject_of, with_weights
from accelbench.ranking.disclosure import Disclosed, disclosed_of, surprises
from accelbench.ranking.grouping import grouped
from accelbench.ranking.ids import result_id, soak_id
from accelbench.ranking.merit import Merit, merit_of
from accelbench.ranking.points import Point, points_of
from accelbench.ranking.setup import Setup, setup_of
from accelbench.ranking.words import digest, plain
from accelbench.report import Record, Report, Result
from accelbench.soak_report import SoakReport
from accelbench.verification.discrepancy import Discrepancy
from accelbench.verification.verify import verify

Standing = Literal["ranked", "unofficial", "failed", "unverifiable"]

_MOST_PROBLEMS = 5
# A user's own model can still be measured by the rules, and then be ranked.
_EXCUSED = ("not an official model", "paced")
# The warnings that bear on a place, by their codes.
_CAUTIONS = {
    "busy_machine": "busy machine",
    "noisy": "noisy",
    "power_unchanged": "doubtful watts",
    "power_still": "doubtful watts",
    "power_mismatch": "doubtful watts",
    "power_rough": "rough watts",
    "overloaded": "cannot keep the pace",
    "assumed_work": "time depends on assumed inputs",
}


class Entry(Record, frozen=True, kw_only=True):
    """One model's result in one run. One that does not verify has no figures."""

    id: str
    file: str
    index: int  # Among its report's results.
    subject: Subject
    setup: Setup
    measured_at: str
    standing: Standing
    official: bool = False
    reasons: list[str] = field(default_factory=list)  # Why it is not ranked.
    surprises: list[str] = field(default_factory=list)  # Of the backend; they head the cautions.
    cautions: list[str] = field(default_factory=list)
    disclosed: Disclosed | None = None
    windows: str | None = None  # Shared by every copy of this run, however it was relabelled.
    operating_point: int | None = None
    points: list[Point] = field(default_factory=list)
    with_power: Merit | None = None
    without_power: Merit | None = None

    def merit(self, power: bool) -> Merit | None:
        return self.with_power if power else self.without_power


class SoakEntry(Record, frozen=True, kw_only=True):
    id: str
    file: str
    device: str
    models: list[str]
    subjects: list[Subject]  # The same models, as the leaderboards know them.
    measured_at: str
    outcome: str  # The verdict, or `unverifiable`.
    detail: str
    load_s: float | None
    backends: list[str]


def entries_of(report: Report, file: str) -> list[Entry]:
    problems = grouped(verify(report), lambda problem: problem.key.partition(".")[0])
    return [
        _entry(report, file, index, problems.get(f"results[{index}]", ()))
        for index in range(len(report.results))
    ]


def soak_entry(report: SoakReport, file: str) -> SoakEntry:
    soak, problems = report.soak, verify(report)
    models = [strand.model for strand in soak.evidence.strands]
    return SoakEntry(
        id=soak_id(report),
        file=file,
        device=plain(report.device.name),
        models=list(dict.fromkeys(with_weights(plain(one.name), one.weights) for one in models)),
        subjects=list(dict.fromkeys(map(subject_of, models))),
        measured_at=plain(report.clock.wall_time, 40),
        outcome="unverifiable" if problems else soak.verdict.outcome,
        detail="; ".join(_worded(problems)) or plain(soak.verdict.detail, 400),
        load_s=None if problems else soak.load_s,
        backends=list(dict.fromkeys(plain(one.backend.label) for one in soak.evidence.strands)),
    )


def _entry(report: Report, file: str, index: int, problems: Sequence[Discrepancy]) -> Entry:
    result = report.results[index]
    standing, reasons = _standing(result, problems)
    headline = None if problems else result.headline
    merits = [
        merit_of(report.rules, result, headline, power=power) if headline else None
        for power in (True, False)
    ]
    windows = [window for run in result.batches for window in run.windows]
    surprising = [] if problems else surprises(result)
    return Entry(
        id=result_id(report, index),
        file=file,
        index=index,
        subject=subject_of(result.model),
        setup=setup_of(report, result),
        measured_at=plain(report.clock.wall_time, 40),
        standing=standing,
        official=result.official and not problems,
        reasons=reasons,
        surprises=surprising,
        cautions=[] if problems else [*surprising, *_cautions(report, result)],
        disclosed=None if problems else disclosed_of(result),
        windows=digest(windows) if windows and not problems else None,
        operating_point=result.operating_point if headline else None,
        points=[] if problems else points_of(result),
        with_power=merits[0],
        without_power=merits[0] if merits[0] == merits[1] else merits[1],
    )


def _standing(result: Result, problems: Sequence[Discrepancy]) -> tuple[Standing, list[str]]:
    if problems:
        return "unverifiable", _worded(problems)
    # Worked out again, because `verify` passes over wording.
    concluded = conclude(result)
    if concluded.headline is None:
        return "failed", [concluded.null_reasons["headline"], *_failures(result)][:_MOST_PROBLEMS]
    excused = _EXCUSED if result.model.weights == "own" else ()
    departures = [reason for reason in concluded.unofficial_reasons if reason not in excused]
    return "unofficial" if departures else "ranked", departures


def _failures(result: Result) -> Iterator[str]:
    for why, points in grouped(points_of(result), lambda point: point.missing).items():
        if why:
            yield f"{why}, at batch {plain(', '.join(str(point.batch) for point in points))}"


def _cautions(report: Report, result: Result) -> Iterator[str]:
    if result.health.throttled:
        yield "throttled"
    if result.health.under_voltage:
        yield "short of voltage"
    if result.headline and any(run.status == "wrong_output" for run in result.batches):
        yield "wrong outputs at some batches"
    if report.device.sysroot != "/":
        yield "sensors not read from /sys"
    codes = {advice.code for advice in result.warnings}
    yield from dict.fromkeys(words for code, words in _CAUTIONS.items() if code in codes)


def _worded(problems: Sequence[Discrepancy]) -> list[str]:
    more = len(problems) - _MOST_PROBLEMS
    lines = [plain(f"{key} {problem}") for key, problem in problems[:_MOST_PROBLEMS]]
    return lines + [f"and {more:,} more; `bench verify` lists them"] * (more > 0)
