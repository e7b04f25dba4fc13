"""Which requests are answered, and the headers that every answer carries."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import assets

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")
_HEADERS = {
    "Content-Security-Policy": f"{assets.policy(from_disk=False)}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Guard:
    """Any website can point a name of its own at this address, so only known names are answered."""

    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self._app = app
        self._names = {_bare(name) for name in ("localhost", *names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._app
        if scope["type"] == "http" and not self._knows(Headers(scope=scope).get("host", "")):
            answer = PlainTextResponse(
                "This dashboard does not answer under that name. Use its address, "
                "or start it with --allow-host NAME.\n",
                status_code=421,
            )
        await answer(scope, receive, with_headers)

    def _knows(self, host: str) -> bool:
        try:
            ipaddress.ip_address(_bare(host))
        except ValueError:
            return _bare(host) in self._names
        return True


def _bare(host: str) -> str:
    match = _HOST.fullmatch(host)
    return (match[1] or match[2] if match else host).lower().removesuffix(".")
