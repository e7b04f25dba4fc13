"""From what `--remote` says, or from nothing, to an endpoint and the keys for it."""

from __future__ import annotations

from typing import NamedTuple

from accelbench import endpoints, paths
from accelbench.errors import InputError, one_line, suggest
from accelbench.keys import Board, KeyPair, Keyring


class Address(NamedTuple):
    endpoint: str
    label: str  # What the user calls it.
    board_key: bytes | None = None
    own_keys: KeyPair | None = None


def find(remote: str | None) -> Address:
    if remote is None:
        return local_daemon() or _explain_no_local_daemon()
    if "://" not in remote:
        boards = Keyring(paths.state_dir()).boards()
        if named := [board for board in boards if board.name.lower() == remote.strip().lower()]:
            return of_board(named[0])
        hint = suggest(remote, [board.name for board in boards]) if boards else "See `bench pair`."
        raise InputError(
            f"{one_line(remote, 60)!r} is neither a paired board nor an endpoint "
            f"(tcp://HOST:PORT, ipc://PATH). {hint}"
        )
    endpoint = endpoints.tidy(remote)
    if not endpoints.is_tcp(endpoint):
        return Address(endpoint, endpoint)
    if known := [one for one in Keyring(paths.state_dir()).boards() if one.endpoint == endpoint]:
        return of_board(known[0])
    raise InputError(
        f"{endpoint} is not paired, so its key is unknown. "
        "Run the `bench pair` command that `bench allow` prints on the board."
    )


def of_board(board: Board) -> Address:
    return Address(board.endpoint, board.name, board.key, Keyring(paths.state_dir()).client_keys())


def local_daemon() -> Address | None:
    listening = (one for one in endpoints.local_candidates() if endpoints.knock(one) is None)
    return next((Address(endpoint, "the local daemon") for endpoint in listening), None)


def why_closed(endpoint: str) -> str | None:
    """Why an ipc endpoint cannot be reached, if it cannot."""
    error = endpoints.knock(endpoint)
    if isinstance(error, PermissionError):
        return (
            f"This user may not open {endpoint}. Join the daemon's group, "
            "with `sudo usermod -aG accelbench $USER`, and log in again."
        )
    if error:
        return f"No daemon listens on {endpoint}. Check the path, and that `bench serve` runs."
    return None


def _explain_no_local_daemon() -> Address:
    for endpoint in endpoints.local_candidates():
        if isinstance(endpoints.knock(endpoint), PermissionError):
            raise InputError(why_closed(endpoint))
    raise InputError(
        "No daemon runs here. Start one with `bench serve`, or name one with --remote."
    )
