"""`bench cut`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from accelbench.cli import options
from accelbench.exit_codes import ANSWER_IS_NO, DONE

if TYPE_CHECKING:
    from accelbench.surgery.cut import Cut


@click.command()
@click.argument("model")
@click.option(
    "--from", "starts", metavar="A,B", multiple=True, help="Tensors to feed.  [the model's inputs]"
)
@click.option(
    "--to", "ends", metavar="A,B", multiple=True, help="Tensors to return.  [the model's outputs]"
)
@click.option("-o", "--output", metavar="FILE", required=True, help="The .onnx file to write.")
@options.shape
@click.option("--inputs", metavar="FILE.npz", help="Your own values for the whole model's inputs.")
@options.weights
@click.option("--force", is_flag=True, help="Replace FILE, and its inputs, if they exist.")
@options.as_json
def cut(
    model: str,
    starts: tuple[str, ...],
    ends: tuple[str, ...],
    output: str,
    shape: tuple[str, ...],
    inputs: str | None,
    weights: str | None,
    force: bool,
    as_json: bool,
) -> int:
    """Save a part of a model, with real inputs for it.

    `bench inspect MODEL --tensors` lists the names, and marks where the model parts cleanly.
    """
    from accelbench.cli import flags, stopping
    from accelbench.cli.progress import progress_of
    from accelbench.cli.source import source_of
    from accelbench.report_file import to_json
    from accelbench.surgery import cut as cutting

    with stopping.like_ctrl_c(), progress_of(model) as show:
        source = source_of(model, shape, inputs, weights, show)
        target = flags.user_path(output)
        done = cutting.cut(source, starts, ends, target, force=force, on_progress=show)
    if as_json:
        click.echo(to_json(done), nl=False)
    else:
        _show(done)
    return DONE if done.output else ANSWER_IS_NO


def _show(done: Cut) -> None:
    from accelbench.cli import terminal
    from accelbench.cli.inspection import describe_tensor

    if done.check is None:
        compared = f"no: {done.null_reasons['check']}"
    elif done.check.passed:
        batches = ", ".join(map(str, done.checked_batches))
        compared = f"the same answers as the whole model at batch {batches}"
    else:
        compared = f"WRONG ANSWERS, against the whole model: {done.check.detail}"
    rows = [
        ("Source", f"{done.source} ({done.source_sha256[:8]})"),
        ("Nodes", f"{done.nodes:,} of {done.source_nodes:,}"),
        *(("Input", describe_tensor(entry)) for entry in done.inputs),
        *(("Output", describe_tensor(entry)) for entry in done.outputs),
        ("Batch", "free" if done.fixed_batch is None else f"fixed at {done.fixed_batch}"),
        *(("Note", note) for note in done.notes),
        ("Compared", compared),
    ]
    if done.sha256:
        rows.append(("Saved", f"{done.output} ({done.sha256[:8]}) and {done.inputs_file}"))
    else:
        rows.append(("Saved", "nothing"))
    out = terminal.console()
    out.print(terminal.fields(*rows))
    if done.run_command:
        click.echo(f"\nTo measure it: {done.run_command}")
    elif done.output:
        why = done.null_reasons["run_command"]
        out.print(terminal.text(f"It cannot be measured as it is. {why}"), soft_wrap=True)
