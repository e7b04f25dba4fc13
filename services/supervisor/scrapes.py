"""The HTTP port that Prometheus scrapes.

prometheus_client's own server gives each connection a thread and no deadline. Here a scraper,
however eager or stuck, has a bounded share of the memory and of the CPU that a model is using.
"""

from __future__ import annotations

import errno
import os
import socket
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from http import HTTPStatus

import anyio
from anyio.abc import SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from accelbench.config import DaemonSection
from accelbench.errors import InputError

from .refusal import NotYetError
from .setting import Log

PATH = "/metrics"
# Together these keep the open connections to 50.
_BETWEEN_CONNECTIONS_S, _DEADLINE_S = 0.1, 5.0
_FRESH_S = 1.0
_LONGEST_REQUEST = 16_384
_BACKLOG = 64
_GONE = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


def url(config: DaemonSection) -> str:
    host = config.metrics_host
    return f"http://{f'[{host}]' if ':' in host else host}:{config.metrics_port}{PATH}"


def bound(config: DaemonSection) -> AbstractContextManager[socket.socket | None]:
    """None where metrics are off. The host is an IP address, so nothing is looked up."""
    host, port = config.metrics_host, config.metrics_port
    if port is None:
        return nullcontext()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        remedy = {
            errno.EADDRINUSE: "Set daemon.metrics_port to a free port.",
            errno.EACCES: "Set daemon.metrics_port to 1024 or more.",
        }.get(error.errno or 0, "Set daemon.metrics_host to one of this machine's addresses.")
        raise (NotYetError if error.errno == errno.EADDRNOTAVAIL else InputError)(
            f"Cannot serve metrics on {url(config)}: {os.strerror(error.errno or 0)}. {remedy}"
        ) from None


class Scrapes:
    def __init__(self, make_page: Callable[[], Awaitable[bytes]], log: Log) -> None:
        self._make_page, self._log = make_page, log
        self._making = anyio.Lock()
        self._latest: tuple[float, bytes] | None = None

    async def serve(self, port: socket.socket) -> None:
        async with (
            await SocketListener.from_socket(port) as listener,
            anyio.create_task_group() as group,
        ):
            while True:
                with suppress(OSError):  # Out of descriptors, or the scraper has left already.
                    group.start_soon(self._handle, await listener.accept())
                await anyio.sleep(_BETWEEN_CONNECTIONS_S)

    async def _handle(self, stream: SocketStream) -> None:
        try:
            with anyio.move_on_after(_DEADLINE_S), suppress(*_GONE):
                reader = BufferedByteReceiveStream(stream)
                request = await reader.receive_until(b"\r\n\r\n", _LONGEST_REQUEST)
                await stream.send(await self._answer(request))
        finally:
            await anyio.aclose_forcefully(stream)

    async def _answer(self, request: bytes) -> bytes:
        method, target, *_ = *request.decode("latin-1").split(" ", 2), ""
        if method not in ("GET", "HEAD"):
            status, body = HTTPStatus.METHOD_NOT_ALLOWED, f"GET {PATH}\n".encode()
        elif target.partition("?")[0] != PATH:
            status, body = HTTPStatus.NOT_FOUND, f"The metrics are at {PATH}\n".encode()
        else:
            try:
                status, body = HTTPStatus.OK, await self._page()
            except Exception:  # A defect must cost this scrape, and not the running job.
                self._log("internal_error", "error", traceback=traceback.format_exc())
                status, body = HTTPStatus.INTERNAL_SERVER_ERROR, b"See the daemon's log.\n"
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
            "X-Content-Type-Options: nosniff\r\n"
            "Allow: GET, HEAD\r\n"
            f"Content-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == "HEAD" else body)

    async def _page(self) -> bytes:
        async with self._making:
            if self._latest is None or time.monotonic() - self._latest[0] > _FRESH_S:
                page = await self._make_page()
                self._latest = time.monotonic(), page
            return self._latest[1]
