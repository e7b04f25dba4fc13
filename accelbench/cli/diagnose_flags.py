"""The flags and help of `bench diagnose`."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options


@click.command()
@click.argument("model")
@click.option(
    "--try", "tries", is_flag=True, help="Run the proposed experiment, and say whether it held."
)
@click.option(
    "--preprocess",
    metavar="FILE[:NAME]",
    help="Your Python function, timed before each call.  [NAME: preprocess]",
)
@click.option(
    "--postprocess",
    metavar="FILE[:NAME]",
    help="Your Python function, timed after each call.  [NAME: postprocess]",
)
@click.option(
    "--vendor-estimate",
    metavar="FILE",
    multiple=True,
    help="Saved output of hb_perf, hb_mapper or hrt_model_exec for this model.",
)
@click.option("--trace", metavar="FILE", help="Also write a trace that Perfetto opens.")
@click.option("--batches", "--batch", metavar="N", help="The one batch size to look at.  [1]")
@click.option("--min-seconds", metavar="S", help="Least time to watch it run.  [6]")
@click.option("--min-calls", metavar="N", help="Least calls to watch.  [10]")
@options.runtime
@options.site
@options.delivery
def diagnose(**flags: Any) -> int:
    """Tell why a model is slow, and propose one experiment.

    MODEL is an official model, an .onnx file, or a saved diagnosis to show again.
    """
    from accelbench.cli.diagnose import diagnose_command

    return diagnose_command(**flags)


# It follows one call at a time through its stages.
diagnose.params = [one for one in diagnose.params if one.name != "streams"]
