"""`bench prune`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from accelbench.cli import options
from accelbench.exit_codes import ANSWER_IS_NO, DONE

if TYPE_CHECKING:
    from accelbench.surgery.pruning.job import Pruned

_LARGEST_BATCH = 4096


@click.command()
@click.argument("model")
@click.option("-o", "--output", metavar="FILE", required=True, help="The .onnx file to write.")
@click.option("--avoid", metavar="A,B", multiple=True, help="Operators to rewrite as simpler ones.")
@click.option(
    "--batch",
    metavar="N",
    type=click.IntRange(1, _LARGEST_BATCH),
    help="Fix the batch.  [as free as it was]",
)
@options.shape
@click.option("--opset", metavar="N", type=int, help="Move to this opset.  [the model's own]")
@click.option("--outputs", metavar="A,B", multiple=True, help="Keep only these outputs.")
@click.option("--inputs", metavar="FILE.npz", help="Your own input values, to check it on.")
@options.weights
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@options.as_json
def prune(
    model: str,
    output: str,
    avoid: tuple[str, ...],
    batch: int | None,
    shape: tuple[str, ...],
    opset: int | None,
    outputs: tuple[str, ...],
    inputs: str | None,
    weights: str | None,
    force: bool,
    as_json: bool,
) -> int:
    """Simplify a model for a chip, and check that its answers stay the same."""
    from accelbench.cli import flags, stopping
    from accelbench.cli.progress import progress_of
    from accelbench.cli.source import source_of
    from accelbench.report_file import to_json
    from accelbench.surgery.pruning import job, wishes
    from accelbench.surgery.target import Target

    with stopping.like_ctrl_c(), progress_of(model) as on_progress:
        source = source_of(model, shape, inputs, weights, on_progress)
        target = Target(flags.user_path(output), source, force=force)
        wished = wishes.read(source, batch, opset, avoid, outputs)
        done = job.prune(target, wished, lambda doing: on_progress(doing, 0))
    if as_json:
        click.echo(to_json(done), nl=False)
    else:
        _show(done, batch_is_free=not (batch or source.model.fixed_batch))
    return DONE if done.output else ANSWER_IS_NO


def _show(done: Pruned, batch_is_free: bool) -> None:
    from accelbench.cli import terminal

    before, after = done.source_operators, done.operators
    rows = [
        ("Source", f"{done.source} ({done.source_sha256[:8]})"),
        *_several("Changes", done.changes or ["none"]),
        ("Nodes", f"{sum(before.values()):,} to {sum(after.values()):,}"),
        ("Operators", f"{len(before)} to {len(after)}: {', '.join(after)}"),
        *_several("Left", done.obstacles),
    ]
    if done.check:
        verdict = "the same answers as" if done.check.passed else "WRONG ANSWERS, against"
        batches = " and ".join(map(str, done.checked_batches))
        rows.append(("Checked", f"{verdict} {done.checked_against} at batch {batches}"))
        rows.append(("", f"at worst, {done.check.detail}"))
        if batch_is_free and len(done.checked_batches) == 1:
            rows.append(("", "the source itself fails at a larger batch"))
    if done.output and done.sha256:
        rows.append(("Saved", f"{done.output} ({done.sha256[:8]})"))
    else:
        rows.append(("Saved", f"nothing: {done.null_reasons['output']}"))
    if done.obstacles:
        fix = "fix the batch with --batch N, " * (batch_is_free and "free" in str(done.obstacles))
        remedies = f"{fix}ask less of --avoid or --opset, or drop nodes with `bench cut`"
        rows.append(("", f"To get further, {remedies}."))
    terminal.console().print(terminal.fields(*rows))


def _several(name: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if index else name, line) for index, line in enumerate(lines)]
