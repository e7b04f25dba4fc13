"""Find reports, read each once, and say why a file could not be used."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelbench import report_file
from accelbench.backends.registry import MOST_BACKENDS
from accelbench.errors import InputError
from accelbench.ranking.entries import Entry, SoakEntry, entries_of, soak_entry
from accelbench.ranking.words import FIRST_RUN, plain
from accelbench.report import Record, Report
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


class Contents(NamedTuple):
    entries: Sequence[Entry] = ()
    soaks: Sequence[SoakEntry] = ()
    unused: Sequence[Unused] = ()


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


def read_report(source: Source) -> Report:
    path = checked_path(source)
    try:
        return report_file.read(path, MOST_VALUES)
    except InputError as error:
        raise InputError(str(error).replace(str(path), source.name)) from None


def summarise(report: Report, name: str) -> Contents:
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
    unused: list[Unused] = []
    for file in files:
        unused += file.unused
        held: list[Entry | SoakEntry] = [*file.entries, *file.soaks]
        firsts: list[Entry | SoakEntry] = [entries.setdefault(e.id, e) for e in file.entries]
        firsts += [soaks.setdefault(soak.id, soak) for soak in file.soaks]
        if held and all(first is not own for first, own in zip(firsts, held, strict=True)):
            reason = f"{held[0].file} is a copy of {firsts[0].file}, and counts once."
            unused.append(Unused(file=held[0].file, reason=reason))
    newest_first = sorted(soaks.values(), key=lambda soak: soak.measured_at, reverse=True)
    return Contents(list(entries.values()), newest_first, sorted(unused, key=lambda u: u.file))
