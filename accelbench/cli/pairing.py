"""`bench keygen`, `allow` and `pair`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from accelbench import endpoints, paths
from accelbench.errors import InputError, one_line, suggest
from accelbench.exit_codes import DONE
from accelbench.keys import DEFAULT_PORT, Board, Keyring, pairing_hint, parse_key
from accelbench.report_file import to_json


def keygen_command(as_json: bool) -> int:
    key = Keyring(paths.state_dir()).client_keys().public.hex()
    click.echo(to_json({"public_key": key}) if as_json else f"{key}\n", nl=False)
    click.echo(
        "That is this machine's public key. On the board, run one of:\n"
        f"  sudo bench service install --allow {key}\n"
        f"  bench serve --listen 'tcp://*:{DEFAULT_PORT}' --allow {key}\n"
        f"  bench allow {key}    (if a daemon listens already)",
        err=True,
    )
    return DONE


def allow_command(key: str | None, name: str, remove: bool, as_json: bool) -> int:
    state_dir = _daemons_state()
    keyring = Keyring(state_dir)
    if remove:
        allowed, wanted = keyring.allowed(), (key or "").strip().lower()
        gone = [
            one
            for one, called in allowed.items()
            if wanted and wanted in (one.hex(), called.lower())
        ]
        if not gone:
            raise InputError("No allowed client has that key or name. `bench allow` lists them.")
        keyring.disallow(gone)
        if len(gone) == len(allowed):
            click.echo(
                "That was the last key. A daemon that listens on TCP will not start again "
                "until one is allowed, or TCP is turned off.",
                err=True,
            )
    elif key is not None:
        keyring.allow(parse_key(key), name)
    clients = [{"key": one.hex(), "name": called} for one, called in keyring.allowed().items()]
    if as_json:
        board_key = keyring.board_keys().public.hex()
        click.echo(to_json({"board_key": board_key, "clients": clients}), nl=False)
        return DONE
    click.echo(f"Allowed in {keyring.allowed_file}:{'' if clients else ' nobody'}")
    for client in clients:
        click.echo(f"  {one_line(' '.join(client.values()))}")
    if clients and not remove:
        click.echo(pairing_hint(keyring, endpoints.last_listened(state_dir)))
    return DONE


def pair_command(words: Sequence[str], remove: bool, as_json: bool) -> int:
    keyring = Keyring(paths.state_dir())
    boards = keyring.boards()
    if len(words) not in ((1,) if remove else (0, 3)):
        raise InputError("Give NAME ENDPOINT KEY, as `bench allow` prints them, or --remove NAME.")
    others = [board for board in boards if not words or board.name.lower() != words[0].lower()]
    if remove and others == boards:
        hint = suggest(words[0], [board.name for board in boards]) if boards else "None is."
        raise InputError(f"No board is paired as {one_line(words[0], 60)!r}. {hint}")
    if words:
        # The newest first, since an endpoint is looked up in order and boards get new keys.
        boards = others if remove else [_greeted(*words), *others]
        keyring.save_boards(boards)
    if as_json:
        rows = [
            {"name": one.name, "endpoint": one.endpoint, "key": one.key.hex()} for one in boards
        ]
        click.echo(to_json(rows), nl=False)
    elif words:
        name = words[0]
        click.echo(f"Forgot {name}." if remove else f"Paired. Try: bench env --remote {name}")
    else:
        click.echo(
            "\n".join(f"{one.name}  {one.endpoint}" for one in boards) or "No board is paired."
        )
    return DONE


def _greeted(name: str, endpoint: str, key: str) -> Board:
    from accelbench.cli import attend
    from accelbench.client import address

    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        raise InputError(
            f"A board cannot be called {one_line(name, 60)!r}. Use letters, digits and -."
        )
    board = Board(name, endpoints.tidy(endpoint), parse_key(key))
    if not endpoints.is_tcp(board.endpoint):
        raise InputError("An ipc endpoint needs no pairing. Give it to --remote as it is.")
    attend.ask(address.of_board(board), lambda session: session.greet())
    return board


def _daemons_state() -> Path:
    """The service's, if it is installed and this user has not chosen or started another."""
    own = paths.state_dir()
    if os.environ.get(paths.HOME_VARIABLE) or endpoints.knock(endpoints.own_endpoint()) is None:
        return own
    return paths.SERVICE_STATE if paths.SERVICE_STATE.parent.is_dir() else own
