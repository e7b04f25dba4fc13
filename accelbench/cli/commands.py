"""Every command's flags and help. Values stay text here; the config's rules check them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., int])

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


def _site_flags(command: F) -> F:
    for option in (
        click.option("--config", metavar="FILE", help="A JSON or TOML config; flags override it."),
        click.option("--device-name", metavar="NAME", help="What the report calls this device."),
        click.option("--no-power", is_flag=True, help="Do not measure power."),
        click.option(
            "--power-scope",
            metavar="SCOPE",
            help="What that meter covers: wall, board (default), module, soc, cpu or accelerator.",
        ),
        click.option(
            "--power-command",
            metavar="CMD",
            help="A shell line that keeps printing one reading in watts per line.",
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.option(
    "--models",
    metavar="A,B",
    required=True,
    multiple=True,
    help="Official models (see `bench list`) or paths of .onnx files.",
)
@click.option("--backend", metavar="NAME[:DEVICE]", help="The runtime.  [onnxruntime:cpu]")
@click.option("--option", metavar="KEY=VALUE", multiple=True, help="An option of the backend.")
@click.option("--threads", metavar="N", help="Inference threads.  [one per usable core]")
@click.option("--batches", metavar="1,2", help="Batch sizes to sweep.  [the model's tier]")
@click.option("--shape", metavar="NAME=1x3x224x224", multiple=True, help="An input's free sizes.")
@click.option("--min-seconds", metavar="S", help="Least time to measure each batch.  [2]")
@click.option("--min-calls", metavar="N", help="Least calls to measure for each batch.  [10]")
@click.option(
    "--repeats", metavar="N", help="Fresh processes at the best batch; 0 for a quick look.  [5]"
)
@_site_flags
@click.option("--reference", metavar="REPORT", help="Score against this report's figures.")
@click.option("--report", metavar="FILE", help="Where to save.  [results/<device>_<model>.json]")
@_json
def run(**flags: Any) -> int:
    """Measure models, check their answers, and score the device."""
    from accelbench.cli import flags as parsing
    from accelbench.cli.run import run_command

    return run_command(parsing.RunFlags(**flags))


@click.command()
@_site_flags
@_json
def env(**flags: Any) -> int:
    """Show the device, the backends, and each sensor's reading."""
    from accelbench.cli import flags as parsing
    from accelbench.cli.env import env_command

    return env_command(parsing.SiteFlags(**flags))


@click.command("list")
@_json
def list_(as_json: bool) -> int:
    """List the official models."""
    from accelbench.cli.models import list_command

    return list_command(as_json)


@click.command()
@click.argument("model")
@_json
def inspect(model: str, as_json: bool) -> int:
    """Show a model's inputs, outputs, operators and hash."""
    from accelbench.cli.models import inspect_command

    return inspect_command(model, as_json)


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@_json
def fetch(models: tuple[str, ...], as_json: bool) -> int:
    """Assemble official models, offline, and print their paths."""
    from accelbench.cli.models import fetch_command

    return fetch_command(models, as_json)


@click.command()
@click.argument("report")
@_json
def verify(report: str, as_json: bool) -> int:
    """Recompute a report's figures and score from its evidence."""
    from accelbench.cli.verify import verify_command

    return verify_command(report, as_json)


ALL = [run, env, list_, inspect, fetch, verify]
