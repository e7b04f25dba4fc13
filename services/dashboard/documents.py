"""The data behind the pages, by name. The server and the static site give the same ones."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec.structs import replace

from accelbench import __version__, results_folder
from accelbench.diagnosis.operators import trace
from accelbench.diagnosis_report import Diagnosis
from accelbench.errors import InputError
from accelbench.ranking import columns, disclosure, words
from accelbench.ranking.board import board, by_model
from accelbench.ranking.comparable import Subject
from accelbench.ranking.entries import Entry
from accelbench.ranking.ids import result_id, soak_id
from accelbench.ranking.overview import overview
from accelbench.ranking.rows import row_of
from accelbench.report import Report
from accelbench.soak_report import SoakReport

from . import diagnosis_view, pool_view, result_view, soak_view
from .library import Snapshot

_MODES = {"power": True, "plain": False}
_CHANGED = "This report has just changed. Open it again from its leaderboard."


class Documents:
    def __init__(self, snapshot: Snapshot, folder: str, remote: str | None) -> None:
        self.snapshot, self._folder, self._remote = snapshot, folder, remote
        self._entries = {entry.id: entry for entry in snapshot.contents.entries}
        self._soaks = {soak.id: soak for soak in snapshot.contents.soaks}
        self.diagnoses = {one.id: one for one in snapshot.contents.diagnoses}
        self._rankings: dict[str, bytes] = {}  # Slow to build, and small beside the entries.

    def names(self) -> Iterator[str]:
        yield from ("summary", "unused", "pools")
        for mode in _MODES:
            yield f"overview-{mode}"
            yield from (f"board-{subject.id}-{mode}" for subject in self._models)
        yield from (f"result-{key}" for key in self._entries)
        yield from (f"soak-{key}" for key in self._soaks)
        yield from (f"diagnosis-{key}" for key in self.diagnoses)

    def get(self, name: str) -> bytes:
        """What is missing is an answer too: a shared link may outlive its report."""
        try:
            document = self._rankings.get(name) or msgspec.json.encode(self._build(name))
            if name.startswith(("overview-", "board-", "pools")):
                self._rankings[name] = document
            return document
        except InputError as error:
            problem = words.plain(str(error), 600)
        except (ArithmeticError, ValueError):  # In what `verify` does not cover, such as telemetry.
            problem = "This report has values that cannot be drawn. Use an unedited copy."
        return msgspec.json.encode({"problem": problem})

    def trace(self, key: str) -> bytes | None:
        """None if its file has changed, or has values that cannot be drawn."""
        try:
            return trace.encode(self._diagnosis(key)) if key in self.diagnoses else None
        except (InputError, ArithmeticError, ValueError):
            return None

    def report_key(self, key: str) -> str:
        """The one id under which a report is offered, however many results it has."""
        return self._report_keys[self.snapshot.sources[key].name]

    @cached_property
    def _report_keys(self) -> dict[str, str]:
        return {source.name: key for key, source in self.snapshot.sources.items()}

    @cached_property
    def _models(self) -> dict[Subject, list[Entry]]:
        return by_model(self._entries.values())

    def _build(self, name: str) -> object:
        match name.split("-"):
            case ["summary"]:
                return self._summary()
            case ["unused"]:
                return self.snapshot.contents.unused
            case ["pools"]:
                return pool_view.describe(self.snapshot)
            case ["overview", mode] if mode in _MODES:
                every = (board(*model, _MODES[mode]) for model in self._models.items())
                return {"devices": list(overview(every).items())}
            case ["board", key, mode] if mode in _MODES:
                for subject, entries in self._models.items():
                    if subject.id == key:
                        return board(subject, entries, _MODES[mode])
            case ["result", key] if key in self._entries:
                return self._result(self._entries[key])
            case ["soak", key] if key in self._soaks:
                report = self._report(key)
                assert isinstance(report, SoakReport)
                return soak_view.describe(report, self._soaks[key])
            case ["diagnosis", key] if key in self.diagnoses:
                return diagnosis_view.describe(self._diagnosis(key), self.diagnoses[key])
        raise InputError(
            "That is not among these results. Its report may have been removed or changed."
        )

    def _summary(self) -> object:
        contents = self.snapshot.contents
        return {
            "version": self.snapshot.version,
            "release": __version__,
            "folder": words.plain(self._folder),
            "unread": self.snapshot.unread,
            "remote": self._remote,
            "models": [
                {"id": subject.id, "title": subject.title, "results": len(entries)}
                for subject, entries in self._models.items()
            ],
            "soaks": contents.soaks,
            "diagnoses": contents.diagnoses,
            "pools": pool_view.has_pools(self.snapshot),
            "unused": len(contents.unused),
            "columns": columns.ALL,
            "disclosure_columns": disclosure.COLUMNS,
            "marks": columns.MARKS,
            "verified": words.VERIFIED,
            "prefill": words.PREFILL,
            "timer_gap": words.TIMER_GAP,
            "first_run": words.FIRST_RUN,
        }

    def _result(self, entry: Entry) -> object:
        modes = {}
        for mode, power in _MODES.items():
            merit = entry.merit(power)
            modes[mode] = {
                "row": replace(row_of(entry, power), points=[]),
                "terms": merit and words.digest(merit.terms),
                "ranking": merit and merit.title,
            }
        return {
            "model": {"id": entry.subject.id, "title": entry.subject.title},
            "modes": modes,
            "report": self.report_key(entry.id),
            "points": entry.points,
            "setup": entry.setup.lines,
            **result_view.describe(self._report(entry.id), entry),
        }

    def _diagnosis(self, key: str) -> Diagnosis:
        found = results_folder.read_report(self.snapshot.sources[key])
        if not (isinstance(found, Diagnosis) and results_folder.diagnosis_id(found) == key):
            raise InputError(_CHANGED)
        return found

    def _report(self, key: str) -> Report:
        """Read again, since reports are too large to keep; it must still be what was verified."""
        report = results_folder.read_report(self.snapshot.sources[key])
        if not isinstance(report, Report):
            raise InputError(_CHANGED)
        if entry := self._entries.get(key):
            same = entry.index < len(report.results) and result_id(report, entry.index) == key
        else:
            same = isinstance(report, SoakReport) and soak_id(report) == key
        if not same:
            raise InputError(_CHANGED)
        return report
