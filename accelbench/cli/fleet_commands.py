"""The flags and help of `bench fleet`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from accelbench.cli import options


@click.command()
@click.argument("words", metavar="PLAN | status [PLAN]", nargs=-1)
@click.option("--results", metavar="DIR", help="The folder for the reports.  [results]")
@click.option("--dry-run", is_flag=True, help="Print the work and its time, and do none of it.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="A lab's Dask scheduler.  [one of its own, on loopback]"
)
@options.as_json
def fleet(words: Sequence[str], as_json: bool, **flags: Any) -> int:
    """Run a plan's matrix of work over many boards.

    PLAN is a TOML file of boards, pools and work. Running it again does only what is missing.

    `bench fleet status` shows the version, job and temperature of a plan's boards, or of all that
    are paired.
    """
    if words and words[0] == "status" and len(words) <= 2:
        if given := [name for name, value in flags.items() if value]:
            raise click.UsageError(f"`status` takes no --{given[0].replace('_', '-')}.")
        from accelbench.cli.fleet_status import status_command

        return status_command(words[1] if words[1:] else None, as_json)
    if len(words) != 1:
        raise click.UsageError("Give one plan, or `status`.")
    from accelbench.cli.fleet import fleet_command

    return fleet_command(words[0], as_json=as_json, **flags)
