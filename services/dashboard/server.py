"""Listen, say where, and serve until told to stop."""

from __future__ import annotations

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from accelbench.client import address
from accelbench.errors import InputError, one_line

from .app import make_app
from .guard import Guard
from .library import Library

_GRACE_S = 2


def serve(results: Path, host: str, port: int, names: Sequence[str], remote: str | None) -> None:
    library = Library(results)
    app = make_app(library, None if remote is None else address.find(remote))
    listener = _listen(host, port)
    bound, port = listener.getsockname()[:2]
    where, names = ipaddress.ip_address(bound), [*names, host]
    if not where.is_loopback:
        names += [socket.gethostname(), f"{socket.gethostname()}.local"]
        print("Anyone who can reach this port can read these results.", file=sys.stderr)
    shown = "localhost" if where.is_unspecified else f"[{bound}]" if where.version == 6 else bound
    print(
        f"Serving {one_line(str(results))} at http://{shown}:{port}/ until Ctrl-C.",
        flush=True,
    )
    library.refresh()
    config = uvicorn.Config(
        Guard(app, names),
        log_level="error",
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_S,
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda one: one[0] != socket.AF_INET)
        return socket.create_server(place, family=family)
    except (socket.gaierror, UnicodeError):
        cause, flag = "no such address", "--host"
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
    remedy = "Choose another --port." if flag == "--port" else "Give --host one of this machine's."
    raise InputError(f"Cannot listen on {one_line(host, 80)!r}, port {port}: {cause}. {remedy}")
