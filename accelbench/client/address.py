"""From what `--remote` says, or from nothing, to an endpoint and the keys for it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from accelbench import endpoints, paths
from accelbench.errors import InputError, one_line, suggest
from accelbench.keys import Board, KeyPair, Keyring


class Address(NamedTuple):
    endpoint: str
    label: str  # What the user calls it.
    board_key: bytes | None = None
    own_keys: KeyPair | None = None


class Paired:
    """This machine's pairings, read once however many boards are looked up."""

    def __init__(self) -> None:
        self._keyring = Keyring(paths.state_dir())

    def find(self, remote: str) -> Address:
        if "://" not in remote:
            if board := self._by_name.get(remote.strip().lower()):
                return self._address(board)
            names = [board.name for board in self.boards]
            hint = suggest(remote, names) if names else "See `bench pair`."
            raise InputError(
                f"{one_line(remote, 60)!r} is neither a paired board nor an endpoint "
                f"(tcp://HOST:PORT, ipc://PATH). {hint}"
            )
        endpoint = endpoints.tidy(remote)
        if not endpoints.is_tcp(endpoint):
            return Address(endpoint, endpoint)
        if board := self._by_endpoint.get(endpoint):
            return self._address(board)
        raise InputError(
            f"{endpoint} is not paired, so its key is unknown. "
            "Run the `bench pair` command that `bench allow` prints on the board."
        )

    @cached_property
    def boards(self) -> list[Board]:
        return self._keyring.boards()

    # In both, the first in the file wins: it is the newest.
    @cached_property
    def _by_name(self) -> dict[str, Board]:
        return {board.name.lower(): board for board in reversed(self.boards)}

    @cached_property
    def _by_endpoint(self) -> dict[str, Board]:
        return {board.endpoint: board for board in reversed(self.boards)}

    @cached_property
    def _own_keys(self) -> KeyPair:
        return self._keyring.client_keys()

    def _address(self, board: Board) -> Address:
        return Address(board.endpoint, board.name, board.key, self._own_keys)


def find(remote: str | None) -> Address:
    if remote is None:
        return local_daemon() or _explain_no_local_daemon()
    return Paired().find(remote)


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
    if boards := Paired().boards:
        names = one_line(", ".join(board.name for board in boards), 200)
        raise InputError(f"No daemon runs here. Name a paired board with --remote: {names}.")
    raise InputError(
        "No daemon runs here. Start one with `bench serve`, or name one with --remote."
    )
