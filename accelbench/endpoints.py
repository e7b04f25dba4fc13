"""ZeroMQ endpoints as users type them, and where a local daemon is found."""

from __future__ import annotations

import functools
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.host.files import read_optional
from accelbench.keys import DEFAULT_PORT

_SERVICE_SOCKET = Path("/run/accelbench/daemon.sock")
_LONGEST_SOCKET_PATH = 103
_TCP = re.compile(r"tcp://(\*|[\w.-]{1,253}|\[[0-9a-f:.]+(?:%\w+)?\])(?::([0-9]{1,5}))?/?", re.A)


def tidy(text: str) -> str:
    """With an absolute path or a port, and so the same however it was written."""
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() == "ipc" and rest and not rest.startswith(("@", "*")) and "\0" not in rest:
        return f"ipc://{Path(os.path.expanduser(rest)).absolute()}"  # noqa: PTH111
    if (match := _TCP.fullmatch(text.strip().lower())) and 0 < int(match[2] or 1) < 2**16:
        return f"tcp://{match[1]}:{int(match[2] or DEFAULT_PORT)}"
    raise InputError(
        f"{one_line(text, 80)!r} is not an endpoint. Write it as tcp://HOST:PORT or ipc://PATH."
    )


def is_tcp(endpoint: str) -> bool:
    return endpoint.startswith("tcp://")


def socket_path(endpoint: str) -> Path:
    return Path(endpoint.removeprefix("ipc://"))


def own_endpoint() -> str:
    """A daemon always listens here, whatever else it is told."""
    return f"ipc://{paths.state_dir() / 'daemon.sock'}"


def local_candidates() -> list[str]:
    """This user's own daemon, then the service, which has no part in a chosen ACCELBENCH_HOME."""
    if os.environ.get(paths.HOME_VARIABLE):
        return [own_endpoint()]
    return [own_endpoint(), f"ipc://{_SERVICE_SOCKET}"]


def note_listening(state_dir: Path, listening: Sequence[str]) -> None:
    """So that `bench allow` can name the port. Written only when it changes."""
    if last_listened(state_dir) != list(listening):
        with suppress(OSError):
            (state_dir / "listening").write_text("".join(f"{one}\n" for one in listening))


def last_listened(state_dir: Path) -> list[str]:
    return read_optional(state_dir / "listening").splitlines()


def shortened(endpoint: str) -> str:
    """The same socket by a name that fits in a socket address."""
    path = socket_path(endpoint)
    if is_tcp(endpoint) or len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        return endpoint
    return f"ipc:///proc/self/fd/{_held_open(path.parent)}/{path.name}"


def knock(endpoint: str) -> OSError | None:
    """None if something listens on that ipc endpoint."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(socket_path(shortened(endpoint))))
        except OSError as error:
            return error
    return None


@functools.cache
def _held_open(folder: Path) -> int:
    return os.open(folder, getattr(os, "O_PATH", os.O_RDONLY))
