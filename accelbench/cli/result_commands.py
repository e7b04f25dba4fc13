"""The flags and help of the commands that show many results together."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options

_results = click.option(
    "--results", metavar="DIR", help="The folder of reports; the same as the argument.  [results]"
)
_reports = click.argument("reports", metavar="[REPORT|DIR]...", nargs=-1)
_without_power = click.option(
    "--without-power", is_flag=True, help="Rank everything without power, metered or not."
)
_models = click.option(
    "--models", metavar="A,B", multiple=True, help="Only these: names, tiers or starts of hashes."
)


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@_results
@click.option("--host", metavar="ADDRESS", help="The address to listen on.  [127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free one.  [8080]"
)
@click.option("--allow-host", metavar="NAME", multiple=True, help="Also answer under this name.")
@options.remote
@click.option("--export", metavar="DIR", help="Write a site that opens from disk, and exit.")
def visualize(folder: str | None, results: str | None, **flags: Any) -> int:
    """Serve leaderboards, charts and timelines of a folder of reports."""
    from accelbench.cli.visualize import visualize_command

    named = _named(() if folder is None else (folder,), results)
    if len(named) > 1:
        raise click.UsageError("It shows one folder. Drop --results, or the argument.")
    return visualize_command(named[0] if named else "results", **flags)


@click.command()
@_reports
@_results
@_models
@_without_power
@options.as_json
def leaderboard(reports: tuple[str, ...], results: str | None, **flags: Any) -> int:
    """Rank the results in a folder of reports."""
    from accelbench.cli.leaderboard import leaderboard_command

    return leaderboard_command(_named(reports, results), **flags)


@click.command()
@_reports
@_results
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "markdown", "md"], case_sensitive=False),
    help="[by the ending of --output, or csv]",
)
@click.option("-o", "--output", metavar="FILE", help="Write here instead of printing.")
@click.option("--batches", "each_batch", is_flag=True, help="CSV with a row for each batch size.")
@_models
@_without_power
@options.as_json
def export(reports: tuple[str, ...], results: str | None, **flags: Any) -> int:
    """Write results as CSV or Markdown; by default, those in results/."""
    from accelbench.cli.export import export_command

    return export_command(_named(reports, results), **flags)


def _named(arguments: tuple[str, ...], results: str | None) -> tuple[str, ...]:
    return arguments if results is None else (results, *arguments)
