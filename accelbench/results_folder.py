"""Find reports, read each once, and say why a file could not be used."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelbench import report_file
from accelbench.backends.registry import MOST_BACKENDS
from accelbench.diagnosis_report import Class, Diagnosis
from accelbench.errors import InputError
from accelbench.ranking.entries import Entry, SoakEntry, entries_of, soak_entry
from accelbench.ranking.words import FIRST_RUN, digest, plain
from accelbench.report import Record, Report, Study
from accelbench.soak_report import SoakReport

DEFAULT = "results"
SITE_MARK = ".accelbench-site"  # In a folder that `bench visualize --export` wrote.
MOST_VALUES, MOST_RESULTS = 2_000_000, 64  # In one report, and of a backend: a job's most models.


class Source(NamedTuple):
    path: Path
    name: str  # What readers see: it gives away nothing of the folders above.
    within: Path | None = None  # No link may lead out of this folder.

    def stamp(self) -> tuple[int, ...] | None:
        """It changes when the file does, also if a copy keeps the old modification time."""
        try:
            found = self.path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Unused(Record, frozen=True, kw_only=True):
    file: str
    reason: str


class DiagnosisEntry(Record, frozen=True, kw_only=True):
    id: str
    file: str
    device: str
    model: str
    backend: str
    batch: int
    measured_at: str
    frame_ms: float | None
    # Of its first finding. With none, the summary says why.
    cause: Class | None
    summary: str
    share_percent: float | None


class Contents(NamedTuple):
    entries: Sequence[Entry] = ()
    soaks: Sequence[SoakEntry] = ()
    unused: Sequence[Unused] = ()
    diagnoses: Sequence[DiagnosisEntry] = ()

    @property
    def held(self) -> list[Entry | SoakEntry | DiagnosisEntry]:
        return [*self.entries, *self.soaks, *self.diagnoses]


def require_folder(folder: Path) -> None:
    """The usual one may not be there until the first run."""
    if not folder.is_dir() and (folder.exists() or folder != Path(DEFAULT)):
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give --results the folder that holds the reports.")


def nothing_in(folder: Path | str) -> str:
    return f"No results in {folder}. Make one with: {FIRST_RUN}"


def shortest_first(name: str) -> tuple[int, str]:
    """The order in which files count, so that `a (1).json` is the copy and `a.json` is not."""
    return len(name), name


def find(folder: Path) -> list[Source]:
    """Every file below it that is not hidden, and whatever could not be looked into."""
    return sorted(_walk(folder), key=lambda source: shortest_first(source.name))


def _walk(folder: Path) -> Iterator[Source]:
    root = Path(os.path.realpath(folder))
    closed: list[OSError] = []
    for parent, folders, files in os.walk(root, onerror=closed.append):
        here = Path(parent)
        if SITE_MARK in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if (here / name).is_symlink()]
        prefix = "" if here == root else f"{here.relative_to(root)}/"
        for name in files + links:
            if not name.startswith("."):
                yield Source(here / name, prefix + name, root)
    for error in closed:
        if not isinstance(error, FileNotFoundError):
            yield Source(Path(error.filename), os.path.relpath(error.filename, root), root)


def checked_path(source: Source) -> Path:
    """Where the file really is, if that is somewhere it may be read from."""
    path, name = Path(os.path.realpath(source.path)), source.name
    if source.within is None:
        return source.path
    if not path.is_relative_to(source.within):
        raise InputError(f"{name} is a link that leads out of the folder. Copy the report in.")
    try:
        found = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Mend or remove it.") from None
    if stat.S_ISDIR(found.st_mode):
        raise InputError(f"{name} is a linked or closed folder. Copy its reports in.")
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{name} is not a plain file. Remove it.")
    if source.path.suffix.lower() != ".json":
        raise InputError(f"{name} was not opened. If it is a report, end its name with .json.")
    if found.st_size > report_file.LIMIT_MB * 2**20:  # Refused before it takes any memory.
        raise InputError(
            f"{name} is over {report_file.LIMIT_MB} MB, too large for a report. Remove it."
        )
    return path


def read_report(source: Source) -> Report | Study:
    path = checked_path(source)
    try:
        return report_file.read_any(path, MOST_VALUES)
    except InputError as error:
        raise InputError(str(error).replace(str(path), source.name)) from None


def diagnosis_id(found: Diagnosis) -> str:
    """Links hold it, so it rests on no struct that a later release could add to."""
    clock, model = found.clock, found.model
    when = [clock.boot_id, clock.monotonic_ns, clock.wall_time]
    return digest([*when, found.device.name, model.name, model.sha256, found.backend.label])


def _diagnosis_entry(found: Diagnosis, file: str) -> DiagnosisEntry:
    first = found.findings[0] if found.findings else None
    if first:
        summary = first.summary
    elif found.check and found.has_wrong_outputs:
        summary = f"the outputs are wrong: {found.check.detail}"
    elif found.frame_ms is None:
        summary = found.null_reasons.get("frame_ms") or found.interrupted or "it was not measured"
    else:
        summary = "no finding"
    return DiagnosisEntry(
        id=diagnosis_id(found),
        file=file,
        device=plain(found.device.name),
        model=plain(found.model.name),
        backend=plain(found.backend.label),
        batch=found.batch,
        measured_at=plain(found.clock.wall_time, 40),
        frame_ms=found.frame_ms.p50 if found.frame_ms else None,
        cause=first.class_ if first else None,
        summary=plain(summary, 400),
        share_percent=first.share_percent if first else None,
    )


def summarise(report: Report | Study, name: str) -> Contents:
    if isinstance(report, Diagnosis):
        return Contents(diagnoses=[_diagnosis_entry(report, plain(name, 400))])
    if isinstance(report, Study):  # A comparison belongs here, and has no page.
        return Contents()
    if isinstance(report, SoakReport):
        return Contents(soaks=[soak_entry(report, plain(name, 400))])
    if not report.results:
        raise InputError(f"{name} has no results. Use an unedited copy.")
    most = MOST_RESULTS * min(len({one.backend.label for one in report.results}), MOST_BACKENDS)
    if len(report.results) > most:
        raise InputError(f"{name} has over {most:,} results. Measure fewer models in a run.")
    return Contents(entries=entries_of(report, plain(name, 400)))


def read(source: Source) -> Contents:
    try:
        return summarise(read_report(source), source.name)
    except InputError as error:
        reason = str(error)
    except Exception as error:  # Whatever one stranger's file holds, the others must show.
        reason = (
            f"{source.name} has values that cannot be worked with ({type(error).__name__}). "
            "Use an unedited copy."
        )
    return Contents(unused=[Unused(file=plain(source.name, 400), reason=plain(reason, 600))])


def combine(files: Iterable[Contents]) -> Contents:
    """Each run once, from the first file that has it."""
    entries: dict[str, Entry] = {}
    soaks: dict[str, SoakEntry] = {}
    diagnoses: dict[str, DiagnosisEntry] = {}
    unused: list[Unused] = []
    for file in files:
        unused += file.unused
        held = file.held
        firsts = Contents(
            entries=[entries.setdefault(entry.id, entry) for entry in file.entries],
            soaks=[soaks.setdefault(soak.id, soak) for soak in file.soaks],
            diagnoses=[diagnoses.setdefault(one.id, one) for one in file.diagnoses],
        ).held
        if held and all(first is not own for first, own in zip(firsts, held, strict=True)):
            reason = f"{held[0].file} is a copy of {firsts[0].file}, and counts once."
            unused.append(Unused(file=held[0].file, reason=reason))
    return Contents(
        entries=list(entries.values()),
        soaks=sorted(soaks.values(), key=lambda soak: soak.measured_at, reverse=True),
        unused=sorted(unused, key=lambda one: one.file),
        diagnoses=sorted(diagnoses.values(), key=lambda one: one.measured_at, reverse=True),
    )
