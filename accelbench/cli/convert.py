"""`bench convert`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import field
from msgspec.structs import replace

from accelbench import output_file
from accelbench.backends import conversions, interpreters
from accelbench.backends.base import CannotRunError
from accelbench.cli import flags, terminal
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.importers import converter, origins, sources
from accelbench.measure.figures import check_of
from accelbench.report import Check, Conversion, NullReasons, Record
from accelbench.report_file import to_json
from accelbench.zoo import catalogue


class Converted(Record, frozen=True, kw_only=True):
    format: str
    source: list[str]
    output: str | None  # Null if its answers were wrong.
    cached_as: str
    steps: list[Conversion]
    check: Check | None
    checked_against: str | None
    null_reasons: NullReasons = field(default_factory=dict)


def convert_command(
    model: str,
    *,
    output: str | None,
    weights: str | None,
    shape: Sequence[str],
    python: str | None,
    force: bool,
    as_json: bool,
) -> int:
    shapes = flags.shapes(shape)
    if not os.path.lexists(model) and (entry := catalogue.find(model)):
        raise InputError(f"{entry.name} is ONNX already. Give --to a vendor, such as --to rknn.")
    source = sources.find(flags.user_path(model), flags.user_path(weights) if weights else None)
    target = Path(f"{source.name}.onnx") if output is None else flags.user_path(output)
    _require_writable(target, source, force)
    given = None if python is None else interpreters.locate(python, Path.cwd())
    done = _into_onnx(source, converter.interpreter(source, given), target.name, shapes)
    if done.check and not done.check.passed:
        done = replace(done, null_reasons={"output": "its answers differ from the source's"})
    else:
        _require_writable(target, source, force)
        origins.keep(done.steps[-1])
        output_file.copy(Path(done.cached_as), target)
        done = replace(done, output=str(target))
    if as_json:
        click.echo(to_json(done), nl=False)
    else:
        _show(done)
    return DONE if done.output else ANSWER_IS_NO


def _into_onnx(
    source: sources.Source, python: str, name: str, shapes: dict[str, list[int]]
) -> Converted:
    from accelbench.importers import compare

    format, reasons, check = source.format, {}, None
    with conversions.scratch_folder() as folder:
        tool = converter.Converter(source, python, folder)
        try:
            click.echo(f"{source.name}: converting with {format.tool}", err=True)
            made = tool.to_onnx()
            click.echo(f"{source.name}: comparing with {format.runtime}", err=True)
            check = check_of(compare.deviation(tool, Path(made.path), name, shapes))
        except CannotRunError as error:
            raise InputError(
                f"{format.tool} cannot convert {source.graph}: {error.reason.detail.rstrip('.')}. "
                "Check the files, or export the model to ONNX from its own code."
            ) from None
        except compare.NotComparedError as error:
            reasons = dict.fromkeys(("check", "checked_against"), str(error))
    said = f"compared with {format.runtime}" if check else "not compared with its source"
    return Converted(
        format=format.name,
        source=[str(source.graph), str(source.weights)],
        output=None,
        cached_as=made.path,
        steps=[replace(step, note=f"{step.note}, and {said}") for step in made.steps],
        check=check,
        checked_against=format.runtime if check else None,
        null_reasons=reasons,
    )


def _require_writable(target: Path, source: sources.Source, force: bool) -> None:
    kept = (source.graph, source.weights)
    output_file.require_writable(target, kept, force, f"{source.name}.onnx")


def _show(done: Converted) -> None:
    (step,) = done.steps
    hashes = f"{step.source_sha256[:8]} to {step.sha256[:8]}"
    if done.check is None:
        compared = f"no: {done.null_reasons['check']}"
    else:
        verdict = "the same answers as" if done.check.passed else "WRONG ANSWERS, against"
        compared = f"{verdict} the source in {done.checked_against}: {done.check.detail}"
    rows = (
        ("Source", f"{' and '.join(done.source)} ({done.format})"),
        ("Converted", f"by {step.tool} {step.version}, {hashes}{', from the cache' * step.cached}"),
        ("Compared", compared),
        ("Saved", done.output or f"nothing; to look into it, see {done.cached_as}"),
    )
    terminal.console().print(terminal.fields(*rows))
