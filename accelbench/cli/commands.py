"""The flags and help of the commands that measure and look."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options
from accelbench.exit_codes import DONE

_models = click.argument("named", metavar="[MODEL]...", nargs=-1)


@click.command()
@_models
@options.workload
@click.option("--batches", metavar="1,2", help="Batch sizes to sweep.  [the model's tier]")
@click.option("--min-seconds", metavar="S", help="Least time to measure each batch.  [2]")
@click.option("--min-calls", metavar="N", help="Least calls to measure for each batch.  [10]")
@click.option(
    "--repeats", metavar="N", help="Fresh processes at the best batch; 0 for a quick look.  [5]"
)
@click.option(
    "--cool-down",
    metavar="5m",
    help="Before each batch, wait up to this long for the starting temperature.",
)
@click.option("--reference", metavar="REPORT", help="Score against this report's figures.")
@options.site
@options.delivery
def run(named: tuple[str, ...], models: tuple[str, ...], **flags: Any) -> int:
    """Measure models, check their answers, and score the device.

    Name the models as arguments, or with --models.
    """
    from accelbench.cli.flags import MeasureFlags
    from accelbench.cli.run import measure_command

    return measure_command(MeasureFlags(is_soak=False, models=models + named, **flags))


@click.command()
@_models
@options.workload
@click.option("--duration", metavar="72h", help="Time under load, in s, m, h or d.")
@click.option("--batches", metavar="1,2", help="Batch sizes, which take turns.  [1]")
@click.option(
    "--chamber-command",
    metavar="CMD",
    help="A shell line that keeps printing a chamber's temperature in Celsius.",
)
@options.site
@options.delivery
def soak(named: tuple[str, ...], models: tuple[str, ...], **flags: Any) -> int:
    """Keep the device under load for hours or days, and judge how it held up.

    Name the models as arguments, or with --models.
    """
    from accelbench.cli.flags import MeasureFlags
    from accelbench.cli.run import measure_command

    return measure_command(MeasureFlags(is_soak=True, models=models + named, **flags))


@click.command()
@click.option(
    "--check-power", is_flag=True, help="Step the load, and see how each power source follows."
)
@click.option("--watch", is_flag=True, help="Show live readings until Ctrl-C.")
@click.option("--snapshot", metavar="FILE", help="Save the sensors' files, to replay or report.")
@options.site
@options.as_json
def env(check_power: bool, watch: bool, snapshot: str | None, **flags: Any) -> int:
    """Show the device, the backends, and each sensor's reading."""
    from accelbench.cli.env import env_command
    from accelbench.cli.flags import SiteFlags

    return env_command(SiteFlags(**flags), check_power, watch, snapshot)


@click.command("list")
@options.as_json
def list_(as_json: bool) -> int:
    """List the official models."""
    from accelbench.cli.models import list_command

    return list_command(as_json)


@click.command()
@click.argument("model")
@options.shape
@click.option("--tensors", is_flag=True, help="List its tensors, to choose where to cut.")
@options.as_json
def inspect(model: str, shape: tuple[str, ...], tensors: bool, as_json: bool) -> int:
    """Show a model's inputs, outputs, operators, MACs and hash."""
    from accelbench.cli.inspection import inspect_command

    return inspect_command(model, shape, as_json, tensors)


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@options.weights
@click.option(
    "--from", "source", metavar="DIR", help="Published weights from here, and not downloaded."
)
@options.as_json
def fetch(models: tuple[str, ...], weights: str | None, source: str | None, as_json: bool) -> int:
    """Assemble official models, and print their paths."""
    from accelbench.cli.models import fetch_command

    return fetch_command(models, weights, source, as_json)


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--clear", is_flag=True, help="Remove those models, or all, with their conversions.")
@click.option("--environments", is_flag=True, help="With --clear: also what `bench setup` built.")
@options.as_json
def cache(models: tuple[str, ...], clear: bool, environments: bool, as_json: bool) -> int:
    """Show or clear the assembled models, conversions and environments."""
    from accelbench.cli.cache import cache_command

    return cache_command(models, clear, environments, as_json)


@click.command()
@click.argument("name", required=False)
@click.option("--python", metavar="PATH", help="Build it on this interpreter.  [one that suits]")
@click.option(
    "--from", "source", metavar="PATH", help="A folder of wheels, or npm's tarball: no network."
)
@click.option("--force", is_flag=True, help="Build it again, though it is up to date.")
@click.option("--remove", is_flag=True, help="Delete it.")
@click.option("--pins", is_flag=True, help="Print its packages, to download for --from.")
@options.as_json
def setup(name: str | None, **flags: Any) -> int:
    """Install a backend or a converter in an environment of its own, or list them."""
    from accelbench.cli.setup import setup_command

    return setup_command(name, **flags)


@click.command()
@click.option("--backend", metavar="NAME[:DEVICE]", required=True, help="A plug-in, or a built-in.")
@click.option("--python", metavar="PATH", help="Run the backend in this interpreter.")
@options.backend_option
@click.option("--only", metavar="A,B", multiple=True, help="Make only these checks.")
@options.as_json
def conformance(**flags: Any) -> int:
    """Check that a backend behaves as every backend must."""
    from accelbench.cli.conformance import conformance_command

    return conformance_command(**flags)


@click.command()
@click.argument("report")
@options.as_json
def verify(report: str, as_json: bool) -> int:
    """Recompute a report's figures and score from its evidence."""
    from accelbench.cli.verify import verify_command

    return verify_command(report, as_json)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> int:
    """Print the script with which a shell completes `bench`.

    \b
    In ~/.bashrc:    eval "$(bench completion bash)"
    In ~/.zshrc:     eval "$(bench completion zsh)"   # after compinit
    In config.fish:  bench completion fish | source
    """
    from accelbench.cli import shells

    click.echo(shells.script(ctx.find_root().command, shell))
    return DONE
