"""Convert each batch here, or leave what another machine needs to."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from accelbench import output_file
from accelbench.artifacts import NOTES_SUFFIX
from accelbench.backends import conversions
from accelbench.backends.base import CannotRunError
from accelbench.exporters import destination, elsewhere, here, installed
from accelbench.exporters.destination import Destination
from accelbench.exporters.installed import Converter
from accelbench.exporters.subject import Subject
from accelbench.exporters.vendor import Order, Recipe, Vendor, Wish
from accelbench.report import Check, NullReasons, Record
from accelbench.surgery.files import Source
from accelbench.zoo.digests import OnProgress

_LOG_SUFFIX = ".failure.log"  # It is replaced unasked, so no name that a user would give a log.


class Artifact(Record, frozen=True, kw_only=True):
    batch: int
    output: str | None = None  # Null unless it was made here, and its answers were not wrong.
    sha256: str | None = None
    cached: bool = False
    check: Check | None = None  # Of the simulator's answers.
    commands: list[str]
    configs: dict[str, str]
    null_reasons: NullReasons = field(default_factory=dict)


class Exported(Record, frozen=True, kw_only=True):
    source: str
    source_sha256: str
    to: str
    chip: str | None
    precision: str
    calibration: str | None
    tool: str
    version: str | None
    folder: str
    script: str | None  # To run on the machine that has the converter.
    remark: str
    artifacts: list[Artifact]
    run_command: str | None
    null_reasons: NullReasons = field(default_factory=dict)


def export(
    source: Source,
    vendor: Vendor,
    wish: Wish,
    *,
    batches: Sequence[int] | None,
    folder: Path | None,
    python: str | None,
    carry: bool,
    force: bool,
    run_flags: Sequence[str],
    on_progress: OnProgress,
) -> Exported:
    """`run_flags` are those that `bench run` needs to take the model as it was taken here."""
    stem = destination.stem(source)
    default = "-".join((stem, (wish.chip or vendor.name).lower(), wish.precision))
    place = Destination(folder or Path(default), source, force)
    converter = None if carry else installed.find(vendor, python)
    with conversions.scratch_folder() as scratch:
        subject = Subject(source, vendor, wish, scratch, on_progress)
        names = {one: f"{stem}-b{one}{vendor.suffix}" for one in subject.batches(batches)}
        # Neither route may replace what the other made, unasked.
        files = [name + end for name in names.values() for end in ("", NOTES_SUFFIX)]
        place.require_writable(files)
        subject.calibrate()
        first = _ordered(subject, min(names), converter)[1]
        missing = [c[0] for c in first.commands if not (converter and converter.which(c[0]))]
        if converter and not missing:
            artifacts = [
                _made_here(subject, converter, batch, name, place, on_progress)
                for batch, name in names.items()
            ]
            usable, reasons = [one.output for one in artifacts if one.output], {}
        else:
            why = (
                "--carry was given"
                if carry
                else f"{missing[0] if converter else vendor.tool} is not installed"
            )
            artifacts = _left_to_carry(subject, names, place, why, on_progress)
            usable, reasons = [str(place.path / name) for name in names.values()], {"version": why}
    done = Exported(
        source=source.label if source.entry else str(source.path),
        source_sha256=subject.sha256,
        to=vendor.name,
        chip=wish.chip,
        precision=wish.precision,
        calibration=subject.calibrated,
        tool=vendor.tool,
        version=converter.version if converter and not missing else None,
        folder=str(place.path),
        script=str(place.path / elsewhere.SCRIPT) if missing else None,
        remark=f"{vendor.install} {first.remark}".strip() if missing else "",
        artifacts=artifacts,
        run_command=_run_command(vendor, wish, run_flags, usable) if usable else None,
    )
    reasons |= {
        "chip": "it is built for the GPU that builds it",
        "calibration": "nothing was quantised",
        "script": "it was converted here",
        "run_command": "no file was made",
    }
    return replace(
        done, null_reasons={k: v for k, v in reasons.items() if getattr(done, k) is None}
    )


def _ordered(subject: Subject, batch: int, converter: Converter | None) -> tuple[Order, Recipe]:
    order = Order(
        wish=subject.wish,
        inputs=subject.inputs(batch),
        calibration=subject.calibration_calls(batch),
        version=converter.version if converter else None,
    )
    return order, subject.vendor.recipe(order)


def _unmade(batch: int, recipe: Recipe, why: str) -> Artifact:
    return Artifact(
        batch=batch,
        commands=list(map(shlex.join, recipe.commands)),
        configs=dict(recipe.configs),
        null_reasons=dict.fromkeys(("output", "sha256", "check"), why),
    )


def _made_here(
    subject: Subject,
    converter: Converter,
    batch: int,
    name: str,
    place: Destination,
    on_progress: OnProgress,
) -> Artifact:
    """A failure costs this batch only."""
    on_progress(f"converting batch {batch} with {subject.vendor.tool}", 0)
    (order, recipe), log = _ordered(subject, batch, converter), list[str]()
    kept = place.path / f"{name}{_LOG_SUFFIX}"
    try:
        made = here.make(subject, converter, batch, order, recipe, log)
    except CannotRunError as error:
        with output_file.staging(kept) as staged:
            (staged / kept.name).write_text("".join(f"{line}\n" for line in log), encoding="utf-8")
            output_file.publish([staged / kept.name], kept)
        return _unmade(batch, recipe, f"{error.reason.detail.rstrip('.')}. Its log is {kept}")
    why = f"its answers differ from the source's. To look into it, see {made.path}"
    done = replace(_unmade(batch, recipe, why), sha256=made.sha256, cached=made.cached)
    if made.check and not made.check.passed:
        return replace(done, check=made.check, null_reasons={"output": why})
    with output_file.staging(place.path / name) as staged:
        shutil.copyfile(made.path, staged / name)
        (staged / f"{name}{NOTES_SUFFIX}").write_text(made.notes, encoding="utf-8")
        place.publish(staged)
    kept.unlink(missing_ok=True)
    reasons = {} if made.check else {"check": made.unchecked}
    return replace(done, output=str(place.path / name), check=made.check, null_reasons=reasons)


def _left_to_carry(
    subject: Subject, names: dict[int, str], place: Destination, why: str, on_progress: OnProgress
) -> list[Artifact]:
    place.require_writable([elsewhere.SCRIPT], list(map(elsewhere.folder_of, names)))
    artifacts, lines = [], {}
    with output_file.staging(place.path / elsewhere.SCRIPT) as staged:
        for batch, name in names.items():
            on_progress(f"writing the files for batch {batch}", 0)
            recipe = _ordered(subject, batch, None)[1]
            lines[batch] = elsewhere.write_batch(subject, batch, recipe, name, staged)
            artifacts.append(_unmade(batch, recipe, why))
        elsewhere.write_script(subject.vendor, lines, staged)
        place.publish(staged)
    return artifacts


def _run_command(vendor: Vendor, wish: Wish, flags: Sequence[str], files: Sequence[str]) -> str:
    given = (word for file in files for word in ("--artifact", file))
    backend = ("--backend", vendor.name, "--precision", wish.precision)
    return shlex.join(("bench", "run", *flags, *backend, *given))
