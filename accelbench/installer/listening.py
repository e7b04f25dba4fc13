"""Which endpoints the installed service listens on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from accelbench.endpoints import is_tcp, socket_path, tidy
from accelbench.errors import InputError
from accelbench.installer.unit import LOCAL_ENDPOINT, RUNTIME
from accelbench.keys import DEFAULT_PORT

DEFAULT_TCP = f"tcp://*:{DEFAULT_PORT}"
_FIRST_UNPRIVILEGED_PORT = 1024


def tcp(endpoints: Iterable[str]) -> list[str]:
    return list(filter(is_tcp, endpoints))


def choose(
    given: Sequence[str], installed: Sequence[str], configured: Sequence[str], *, pairing: bool
) -> list[str]:
    """The unit's endpoints beside the local socket. The daemon adds those of its config."""
    chosen = [_usable(endpoint) for endpoint in given] or list(installed)
    if pairing and not given and not tcp([*installed, *configured]):
        chosen.append(DEFAULT_TCP)
    return [endpoint for endpoint in dict.fromkeys(chosen) if endpoint != LOCAL_ENDPOINT]


def _usable(text: str) -> str:
    endpoint = tidy(text)
    if is_tcp(endpoint):
        if int(endpoint.rpartition(":")[2]) < _FIRST_UNPRIVILEGED_PORT:
            raise InputError(
                f"The service's user cannot listen on {endpoint}. "
                f"Choose a port from {_FIRST_UNPRIVILEGED_PORT} up."
            )
    elif (path := socket_path(endpoint)).parent != RUNTIME or not re.match(
        r"\w[\w.-]*\Z", path.name
    ):
        raise InputError(
            f"The service cannot make {endpoint}. Give the socket a plain name in {RUNTIME}."
        )
    return endpoint
