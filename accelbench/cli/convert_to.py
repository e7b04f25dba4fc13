"""`bench convert --to`."""

from __future__ import annotations

import os
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from accelbench import config
from accelbench.backends import interpreters
from accelbench.cli import flags, terminal
from accelbench.cli.progress import progress_of
from accelbench.cli.source import source_of
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.exporters import elsewhere, job, wishes
from accelbench.exporters.vendor import Wish
from accelbench.graph.describe import open_file
from accelbench.measure import rules
from accelbench.protocol import MOST_ARTIFACTS
from accelbench.report_file import to_json
from accelbench.surgery import pruned
from accelbench.surgery.files import Source
from accelbench.zoo.catalogue import Entry

_LARGEST_BATCH = 4096


def convert_to_command(
    model: str,
    to: str,
    *,
    output: str | None,
    weights: str | None,
    shape: Sequence[str],
    python: str | None,
    chip: str | None,
    precision: str | None,
    batches: str | None,
    inputs: str | None,
    option: Sequence[str],
    nv12: bool,
    carry: bool,
    force: bool,
    as_json: bool,
) -> int:
    vendor = wishes.vendor_named(to)
    wish = wishes.read(vendor, chip, precision, flags.backend_options(option), nv12)
    sizes = None if batches is None else _batches(batches)
    if carry and python is not None:
        raise InputError("--carry runs no converter, so it needs no --python. Drop one.")
    given = None if python is None else interpreters.locate(python, Path.cwd())
    with progress_of(model) as on_progress:
        source = source_of(model, shape, inputs, weights)
        official = _official(source)
        # Without --inputs for an official model, which other inputs would make unofficial.
        repeated = {
            "--models": [source.label if source.entry else os.path.expanduser(model)],  # noqa: PTH111
            "--weights": [weights] if weights else [],
            "--shape": shape,
            "--inputs": [str(flags.user_path(inputs))] if inputs and not official else [],
            "--option": option,
        }
        done = job.export(
            source,
            vendor,
            wish,
            batches=sizes,
            folder=None if output is None else flags.user_path(output),
            python=given,
            carry=carry,
            force=force,
            run_flags=[
                word for flag, own in repeated.items() for one in own for word in (flag, one)
            ],
            on_progress=on_progress,
        )
    if as_json:
        click.echo(to_json(done), nl=False)
    else:
        _show(done)
        if done.run_command and official and (why := _why_unofficial(official, wish, done)):
            click.echo(f"The result will be unofficial: {why}.")
    return DONE if done.script or all(one.output for one in done.artifacts) else ANSWER_IS_NO


def _official(source: Source) -> Entry | None:
    """What `bench run` takes it for when it is given no inputs: a pruned file counts too."""
    if source.entry or not source.edits:
        return source.entry
    request = replace(source.request, inputs_path=None)
    found = pruned.official(request, open_file(source.path)[0], source.edits)
    return found.entry if found else None


def _why_unofficial(entry: Entry, wish: Wish, done: job.Exported) -> str | None:
    if wish.normalisation:
        return "pixels round the official inputs"
    own = rules.tier_named(entry.tier).batches
    if any(one.batch not in own for one in done.artifacts if one.output or done.script):
        return f"the batches of {entry.name} are {', '.join(map(str, own))}"
    return None


def _batches(text: str) -> list[int]:
    try:
        sizes = config.validate({"batches": text}, config.ModelSection).batches or []
    except config.BadKey as error:
        raise InputError(f"--batches: {error.problem}") from None
    if max(sizes, default=1) > _LARGEST_BATCH or len(set(sizes)) > MOST_ARTIFACTS:
        raise InputError(
            f"--batches takes {MOST_ARTIFACTS} sizes of up to {_LARGEST_BATCH}. "
            "Give fewer, or smaller."
        )
    return sizes


def _show(done: job.Exported) -> None:
    target = (done.chip or "the GPU that builds it", done.precision, done.calibration)
    rows = [
        ("Source", f"{done.source} ({done.source_sha256[:8]})"),
        ("For", ", ".join(filter(None, target))),
    ]
    if done.script:
        rows.append(("Converted", f"no: {done.null_reasons['version']}. {done.remark}"))
        rows.append(("Saved", f"{done.folder}, with all that {done.tool} needs"))
    else:
        rows.append(("Converter", f"{done.tool} {done.version}"))
        rows += [row for one in done.artifacts for row in _rows(one)]
    terminal.console().print(terminal.fields(*rows))
    if done.script:
        _show_commands(done)
    elif not all(one.sha256 for one in done.artifacts):
        click.echo("\n--carry leaves the converter's commands and files, to change them.")
    if done.run_command:
        click.echo(f"\n{'Then, to' if done.script else 'To'} measure it on the board:")
        click.echo(f"  {done.run_command}")


def _rows(one: job.Artifact) -> list[tuple[str, str]]:
    if one.output and one.sha256:
        said = f"{one.output} ({one.sha256[:8]}){', from the cache' * one.cached}"
    else:
        said = f"nothing saved: {one.null_reasons['output']}"
    rows = [(f"Batch {one.batch}", said)]
    if one.check:
        verdict = "right answers" if one.check.passed else "WRONG ANSWERS"
        rows.append(("", f"{verdict} in the simulator: {one.check.detail}"))
    elif one.output:
        rows.append(("", f"not checked until it is run: {one.null_reasons['check']}"))
    return rows


def _show_commands(done: job.Exported) -> None:
    """Not folded, so that they can be pasted."""
    first, *others = done.artifacts
    click.echo(f"\nCarry that folder to a machine that has {done.tool}, and run:")
    click.echo(f"  sh {shlex.quote(str(done.script))}")
    likewise = ", and likewise for the other batches" * bool(others)
    click.echo(f"\nIt runs this in {elsewhere.folder_of(first.batch)}{likewise}:")
    click.echo(textwrap.indent("\n".join(first.commands), "  "))
    for name, text in first.configs.items():
        click.echo(f"\nwhere {name} is:\n{textwrap.indent(text, '  ')}", nl=False)
