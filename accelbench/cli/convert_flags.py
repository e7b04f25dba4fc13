"""The flags of `bench convert`, in both directions."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options
from accelbench.errors import InputError

_ONLY_WITH_TO = ("chip", "precision", "batches", "inputs", "option", "nv12", "carry")


@click.command()
@click.argument("model")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="Where to save: a file, or with --to a folder.  [named after the model]",
)
@click.option(
    "--weights",
    metavar="FILE",
    help="Its .pdiparams or .caffemodel; with --to, seeded or published.  [beside it]",
)
@options.shape
@click.option("--python", metavar="PATH", help="An interpreter that has the converter.")
@click.option("--to", metavar="VENDOR", help="From ONNX to tensorrt, ascend, sophgo, rdk or rknn.")
@click.option("--chip", metavar="NAME", help="Such as rk3576.  [the vendor's most common]")
@click.option("--precision", metavar="P", help="fp32, fp16, bf16 or int8.  [fp16, if it has that]")
@click.option("--batches", metavar="1,2", help="Make a file for each.  [1]")
@click.option("--inputs", metavar="FILE.npz", help="Your own values, to calibrate and check on.")
@click.option(
    "--option",
    metavar="KEY=VALUE",
    multiple=True,
    help="A normalisation to build in, so that the file takes pixels.",
)
@click.option("--nv12", is_flag=True, help="Those pixels are NV12.")
@click.option("--carry", is_flag=True, help="Run no converter: leave its commands and files.")
@click.option("--force", is_flag=True, help="Replace the output, if it exists.")
@options.as_json
def convert(model: str, to: str | None, **flags: Any) -> int:
    """Bring a Paddle or Caffe model into ONNX, or ONNX into a vendor's format."""
    from accelbench.cli import stopping

    with stopping.like_ctrl_c():
        if to is not None:
            from accelbench.cli.convert_to import convert_to_command

            return convert_to_command(model, to, **flags)
        for name in _ONLY_WITH_TO:
            if flags.pop(name) not in (None, False, ()):
                raise InputError(f"--{name} describes a vendor's file. Give --to with it.")
        from accelbench.cli.convert import convert_command

        return convert_command(model, **flags)
