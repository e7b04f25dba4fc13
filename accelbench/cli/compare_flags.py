"""The flags and help of `bench compare`."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options


@click.command()
@click.argument("first", metavar="BASELINE")
@click.argument("second", metavar="[CANDIDATE]", required=False)
@click.option(
    "--baseline",
    metavar="KEY=VALUE",
    multiple=True,
    help="A setting of that side alone: backend, threads, streams, precision, python, weights, "
    "artifact, inputs, option.NAME or shape.NAME.",
)
@click.option("--candidate", metavar="KEY=VALUE", multiple=True, help="As --baseline.")
@click.option("--threshold", metavar="PERCENT", help="A smaller change counts as the same.  [1]")
@click.option("--budget", metavar="50s", help="The most time to spend on pairs.  [50s]")
@click.option("--batches", "--batch", metavar="N", help="The one batch size to compare at.  [1]")
@click.option("--models", metavar="NAME", help="Of saved runs: the model to compare.")
@options.runtime
@options.site
@click.option("--markdown", metavar="FILE", help="Also write it for a pull request.")
@options.delivery
def compare(**flags: Any) -> int:
    """Tell whether a model or a setting is really slower; exit 1 if it is.

    \b
    Two models:     bench compare old.onnx new.onnx
    Two settings:   bench compare resnet50 --baseline threads=1 --candidate threads=2
    Two saved runs: bench compare before.json after.json
    """
    from accelbench.cli.compare import compare_command

    return compare_command(**flags)
