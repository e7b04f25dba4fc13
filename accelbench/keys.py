"""CURVE keys: this machine's own, the clients that it allows, and the boards that it knows."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.utils import z85

from accelbench.errors import InputError, one_line
from accelbench.textfile import read_text

DEFAULT_PORT = 7373
_LIMIT_MB = 1
_ALLOWED_HEADING = "# The clients that may drive this board over TCP: a key, then any name."
_BOARDS_HEADING = "# The boards that this machine is paired with: name, endpoint, key."


class KeyPair(NamedTuple):
    public: bytes
    secret: bytes


class Board(NamedTuple):
    name: str
    endpoint: str
    key: bytes


def parse_key(text: str) -> bytes:
    """Hex, because ZeroMQ's own Z85 is full of characters that a shell would act on."""
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise InputError(
            f"{one_line(text, 24)!r} is not a key: those are 64 hex digits. Copy it again, whole."
        )
    return bytes.fromhex(text.strip())


class Keyring:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "keys"
        self.allowed_file = self._folder / "allowed"
        self._boards_file = self._folder / "boards"

    def board_keys(self) -> KeyPair:
        return self._own("board.secret")

    def client_keys(self) -> KeyPair:
        return self._own("client.secret")

    def allowed(self) -> dict[bytes, str]:
        return {
            self._key_in(self.allowed_file, number, words[0]): " ".join(words[1:])
            for number, words in self._lines(self.allowed_file)
        }

    def allow(self, key: bytes, name: str = "") -> None:
        known = self.allowed()
        self._save_allowed(known | {key: one_line(name, 100) or known.get(key, "")})

    def disallow(self, keys: Sequence[bytes]) -> None:
        self._save_allowed({key: name for key, name in self.allowed().items() if key not in keys})

    def boards(self) -> list[Board]:
        found = []
        for number, words in self._lines(self._boards_file):
            name, endpoint, key = (*words, "", "")[:3]
            found.append(Board(name, endpoint, self._key_in(self._boards_file, number, key)))
        return found

    def save_boards(self, boards: Sequence[Board]) -> None:
        lines = [f"{board.name} {board.endpoint} {board.key.hex()}" for board in boards]
        self._write(self._boards_file, [_BOARDS_HEADING, *lines])

    def _save_allowed(self, allowed: dict[bytes, str]) -> None:
        lines = [f"{key.hex()} {name}".strip() for key, name in allowed.items()]
        self._write(self.allowed_file, [_ALLOWED_HEADING, *lines])

    def _own(self, name: str) -> KeyPair:
        """Made on first use, and never replaced."""
        path = self._folder / name
        if not (lines := self._lines(path)):
            secret = z85.decode(zmq.curve_keypair()[1])
            self._write(path, ["# Keep this secret.", secret.hex()], replace=False)
            lines = self._lines(path) or [(1, [""])]
        secret = self._key_in(path, lines[0][0], lines[0][1][0])
        return KeyPair(z85.decode(zmq.curve_public(z85.encode(secret))), secret)

    def _lines(self, path: Path) -> list[tuple[int, list[str]]]:
        with self._as_owner():
            try:
                path.stat()
            except (FileNotFoundError, NotADirectoryError):
                return []
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}. Use sudo.") from None
            text = read_text(path, "key file", _LIMIT_MB, may_be_empty=True)
        numbered = enumerate((line.split() for line in text.splitlines()), 1)
        return [(number, words) for number, words in numbered if words and words[0][0] != "#"]

    def _key_in(self, path: Path, number: int, text: str) -> bytes:
        try:
            return parse_key(text)
        except InputError:
            raise InputError(
                f"Line {number} of {path} has no key of 64 hex digits where one belongs. "
                "Mend that line, or start it with #."
            ) from None

    def _write(self, path: Path, lines: Sequence[str], *, replace: bool = True) -> None:
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        with self._as_owner():
            try:
                self._folder.parent.mkdir(0o750, parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
                partial.touch(0o600)
                with partial.open("w", encoding="utf-8") as file:
                    file.write("".join(f"{line}\n" for line in lines))
                    file.flush()
                    os.fsync(file.fileno())
                if replace or not path.exists():
                    partial.replace(path)
            except OSError as error:
                raise InputError(
                    f"Cannot write {path}: {error.strerror}. Check the folder's owner and its disk."
                ) from None
            finally:
                with suppress(OSError):
                    partial.unlink()

    @contextmanager
    def _as_owner(self) -> Iterator[None]:
        """Root acts as the service's user here, so its files suit it and its links gain nothing."""
        state = self._folder.parent
        owner = None
        if os.geteuid() == 0:
            owner = next(one for one in (state, *state.parents) if one.exists()).stat()
        if owner is None or owner.st_uid == 0:
            yield
            return
        group = os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)


def pairing_hint(keyring: Keyring, endpoints: Sequence[str]) -> str:
    host = socket.gethostname()
    tcp = [endpoint for endpoint in endpoints if endpoint.startswith("tcp://")]
    endpoint = tcp[0] if tcp else f"tcp://*:{DEFAULT_PORT}"
    endpoint = re.sub(r"//(\*|0\.0\.0\.0|\[::\]):", lambda _: f"//{host}:", endpoint)
    name = re.sub(r"[^\w-]", "", host.partition(".")[0]) or "board"
    key = keyring.board_keys().public.hex()
    return f"On the laptop, run: bench pair {name} {endpoint} {key}"
