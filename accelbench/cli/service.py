"""`bench service`."""

from __future__ import annotations

from pathlib import Path

import click

from accelbench.errors import InputError
from accelbench.exit_codes import DONE

_listen = click.option(
    "--listen",
    metavar="ENDPOINT",
    multiple=True,
    help="Where to listen beside the local socket.  [as installed before]",
)


@click.group()
def service() -> None:
    """Install the daemon as a systemd service."""


@service.command("print")
@_listen
def print_(listen: tuple[str, ...]) -> int:
    """Print the unit for this installation's paths."""
    from accelbench.installer import install
    from accelbench.installer.installation import Installation
    from accelbench.installer.system import RUNNING

    installation = Installation.current()
    click.echo(install.render(RUNNING, installation, listen), nl=False)
    _warn(installation.obstacle())
    return DONE


@service.command("install")
@click.option(
    "--allow",
    metavar="KEY",
    multiple=True,
    help="Allow a key from `bench keygen`, and listen on TCP unless --listen says where.",
)
@_listen
@click.option("--root", metavar="DIR", help="Stage the files in this folder, and start nothing.")
def install_(allow: tuple[str, ...], listen: tuple[str, ...], root: str | None) -> int:
    """Install or upgrade the service, and start it."""
    from accelbench import keys
    from accelbench.installer import install, listening, unit
    from accelbench.installer.installation import Installation
    from accelbench.installer.system import RUNNING, System

    system = RUNNING if root is None else System(_staging_folder(root))
    installation = Installation.current()
    plan = install.prepare(system, installation, listen, [keys.parse_key(key) for key in allow])
    install.install(system, plan)

    endpoints = ", ".join(plan.endpoints)
    if not plan.seccomp:
        click.echo(unit.WITHOUT_SECCOMP)
    if not system.running:
        # No pairing hint: it would make the board's secret key, and every copy would share it.
        click.echo(f"Staged in {system.root}. The service will listen on {endpoints}.")
        _warn(installation.obstacle())
        return DONE
    click.echo(f"The service is running, and listens on {endpoints}.")
    click.echo(
        f"To use it on this machine: sudo usermod -aG {install.USER} $USER, and log in again."
    )
    if remote := listening.tcp(plan.endpoints):
        with install.keyring(system) as keyring:
            click.echo(keys.pairing_hint(keyring, remote))
    return DONE


def _staging_folder(text: str) -> Path:
    folder = Path(text).resolve()
    if not text or folder == Path("/") or (folder.exists() and not folder.is_dir()):
        raise InputError(
            f"Cannot stage in {text!r}. Give --root a folder other than /, "
            "or leave it out to install on this machine."
        )
    return folder


def _warn(obstacle: str | None) -> None:
    from accelbench.installer.installation import REMEDY

    if obstacle:
        click.echo(f"Warning: {obstacle} {REMEDY}", err=True)
