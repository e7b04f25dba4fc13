"""The flags and help of the commands that run a daemon or talk to one."""

from __future__ import annotations

from typing import Any

import click

from accelbench.cli import options

_JOB = "JOB is an id that `bench jobs` lists, or its first four characters."


@click.command()
@click.option("--config", metavar="FILE", help="A JSON or TOML config.")
@click.option(
    "--listen", metavar="ENDPOINT", multiple=True, help="Also listen on tcp://*:PORT or ipc://PATH."
)
@click.option("--allow", metavar="KEY", multiple=True, help="Add a key to the allow-list first.")
def serve(**flags: Any) -> int:
    """Run the daemon, which queues jobs and keeps their results."""
    from accelbench.cli.serve import serve_command

    return serve_command(**flags)


@click.command()
@options.remote
@options.as_json
def jobs(**flags: Any) -> int:
    """List a daemon's jobs."""
    from accelbench.cli.jobs import jobs_command

    return jobs_command(**flags)


@click.command(epilog=_JOB)
@click.argument("job")
@options.remote
@options.report
@options.as_json
def watch(**flags: Any) -> int:
    """Follow a job to its end, and save its report."""
    from accelbench.cli.jobs import watch_command

    return watch_command(**flags)


@click.command(epilog=_JOB)
@click.argument("job")
@options.remote
@options.report
@options.as_json
def result(**flags: Any) -> int:
    """Save a job's report, as far as it has come."""
    from accelbench.cli.jobs import result_command

    return result_command(**flags)


@click.command(epilog=_JOB)
@click.argument("job")
@options.remote
@options.as_json
def cancel(**flags: Any) -> int:
    """Stop a job. What it has measured is kept."""
    from accelbench.cli.jobs import cancel_command

    return cancel_command(**flags)


@click.command(epilog=_JOB)
@click.argument("jobs", metavar="JOB...", nargs=-1, required=True)
@options.remote
@options.as_json
def delete(**flags: Any) -> int:
    """Remove ended jobs and their results from a daemon."""
    from accelbench.cli.jobs import delete_command

    return delete_command(**flags)


@click.command()
@options.as_json
def keygen(as_json: bool) -> int:
    """Print this machine's client key, making it the first time."""
    from accelbench.cli.pairing import keygen_command

    return keygen_command(as_json)


@click.command()
@click.argument("key", required=False)
@click.option("--name", metavar="NAME", default="", help="Whose key it is.")
@click.option("--remove", is_flag=True, help="Strike off this key or name instead.")
@options.as_json
def allow(**flags: Any) -> int:
    """On a board: allow a client's key, or list those allowed."""
    from accelbench.cli.pairing import allow_command

    return allow_command(**flags)


@click.command()
@click.argument("words", metavar="[NAME ENDPOINT KEY]", nargs=-1)
@click.option("--remove", is_flag=True, help="Forget the board of this name instead.")
@options.as_json
def pair(**flags: Any) -> int:
    """On a laptop: remember a board by name, or list those known.

    The board prints this command, filled in, when `bench service install`, `bench serve` or
    `bench allow` is given the key from `bench keygen`. NAME is yours to choose, and ENDPOINT is
    tcp://HOST:PORT at any address that reaches the board.
    """
    from accelbench.cli.pairing import pair_command

    return pair_command(**flags)
