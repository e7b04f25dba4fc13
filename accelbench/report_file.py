"""Reading reports, and writing them so that none is lost or left half-written."""

from __future__ import annotations

import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from accelbench import comparison, diagnosis_report
from accelbench.errors import InputError, one_line
from accelbench.report import FORMAT, RULES, Report, Study
from accelbench.soak_report import SoakReport
from accelbench.textfile import parse_json, read_text

LIMIT_MB = 64
# By format, its type and the command that writes it.
STUDIES: dict[str, tuple[type[Study], str]] = {
    comparison.FORMAT: (comparison.Comparison, "compare"),
    diagnosis_report.FORMAT: (diagnosis_report.Diagnosis, "diagnose"),
}
_FOLDER = Path("results")
_TRIAL_BYTES_PER_MODEL = 2**19
_NUMBER_LIST = re.compile(r"\[\n[-+.,\deEnul\s]*\]")


class MalformedReportError(InputError):
    """It says that it is a report, but a value in it is missing or of the wrong kind."""

    def __init__(self, source: str, key: str, problem: str) -> None:
        super().__init__(f"{source} is damaged at {key}: {problem}. Use an unedited copy.")
        self.key, self.problem = key, problem


class NotARunError(InputError):
    """It is a study, where a run's or a soak's report was wanted."""


def read(path: Path, most_values: int | None = None) -> Report:
    found = read_any(path, most_values)
    if not isinstance(found, Report):
        raise NotARunError(
            f"{path} was written by `bench {STUDIES[found.format][1]}`. "
            "Give a file that `bench run` wrote."
        )
    return found


def read_any(path: Path, most_values: int | None = None) -> Report | Study:
    text = read_text(path, "report", LIMIT_MB)
    # Parsed, a value takes up to thirty times the room that it has in the file.
    if most_values and sum(map(text.count, ",[{")) > most_values:
        raise InputError(
            f"{path} has over {most_values:,} values, too many for a report here. "
            "Remove it, or measure fewer models in a run."
        )
    return from_table(parse_json(text, path), str(path))


def from_table(table: Any, source: str) -> Report | Study:
    declared = str(table.get("format") if isinstance(table, dict) else None)
    known = (FORMAT, *STUDIES)
    if not declared.startswith(tuple(name.rstrip("0123456789") for name in known)):
        raise InputError(
            f"{source} is not an accelbench report. Give a file that `bench run` wrote."
        )
    if declared not in known or str(table.get("rules", RULES)).removesuffix(".0") != str(RULES):
        raise InputError(
            f"{source} has format {one_line(declared, 40)} and rules "
            f"{one_line(str(table.get('rules')), 20)}, which this version does not know. "
            "Upgrade accelbench."
        )
    of_run = SoakReport if "soak" in table else Report
    kind: type[Report | Study] = STUDIES[declared][0] if declared in STUDIES else of_run
    try:
        # Not strict, since a tool that saves a report again may write 12 as 12.0.
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise MalformedReportError(source, place.strip(".`") or "the top", problem) from None


def to_json(value: object) -> str:
    """Indented, but with each list of numbers on one line: evidence is mostly those."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    return _NUMBER_LIST.sub(lambda match: "".join(match[0].split()), text) + "\n"


class Destination:
    """Where a run's report will go. Making one proves that it can be written."""

    def __init__(
        self, path: Path | None, models: int, inputs: Sequence[Path], flag: str = "--report"
    ) -> None:
        self._path = path
        try:
            self._folder = path.resolve().parent if path else _FOLDER
            if path and path.exists():
                _require_replaceable(path, inputs, flag)
            self._folder.mkdir(parents=True, exist_ok=True)
            with _written(self._folder, bytes(_TRIAL_BYTES_PER_MODEL * models)):
                pass
        except (OSError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            if isinstance(error, (FileExistsError, NotADirectoryError)):
                cause = "a part of that path is a file, not a folder"
            raise InputError(
                f"Cannot write the report to {path or _FOLDER}: {cause}. "
                f"Choose another place with {flag}."
            ) from None

    def would_replace(self) -> bool:
        return self._path is not None and self._path.exists()

    def save(self, report: Report | Study, text: str) -> Path:
        """Saving again replaces the same file."""
        return self.write(text, _stem(report))

    def write(self, text: str, stem: str = "report") -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        with _written(self._folder, text.encode()) as whole:
            if self._path is None:
                self._path = _give_unused_name(whole, stem)
            else:
                whole.replace(self._path.resolve())
            return self._path


def rescue(report: Report | Study, text: str) -> Path:
    """For when the destination has failed since the run began."""
    with _written(Path(tempfile.gettempdir()), text.encode()) as whole:
        return _give_unused_name(whole, _stem(report))


def _require_replaceable(path: Path, inputs: Sequence[Path], flag: str) -> None:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "is not a plain file (--json prints it)"
    elif any(path.samefile(other) for other in inputs):
        problem = "is one of this run's inputs"
    elif not os.access(path, os.W_OK):
        problem = "is read-only"
    else:
        return
    raise InputError(f"Cannot write the report: {path} {problem}. Give {flag} a new file's name.")


@contextmanager
def _written(folder: Path, data: bytes) -> Iterator[Path]:
    """A hidden file with `data` safely on the disk, removed afterwards unless it was renamed."""
    path = folder / f".accelbench-{os.getpid()}-{os.urandom(4).hex()}.tmp"
    try:
        with path.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        with suppress(OSError):
            path.unlink()


def _give_unused_name(whole: Path, stem: str) -> Path:
    for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        path = whole.with_name(f"{stem}{suffix}.json")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return whole.replace(path)
    raise AssertionError


def _stem(report: Report | Study) -> str:
    parts = (report.device.name, *_name_parts(report))
    return "_".join(re.sub(r"[^\w.]+", "-", part)[:30].strip("-.") or "unnamed" for part in parts)


def _name_parts(report: Report | Study) -> tuple[str, ...]:
    if isinstance(report, Study):
        return report.name_parts()
    models, kind = list({result.model.name for result in report.results}), []
    if isinstance(report, SoakReport):
        models, kind = list({one.model.name for one in report.soak.evidence.strands}), ["soak"]
    return (models[0] if len(models) == 1 else "multi", *kind)
