"""The supervisor's ends of its children's sockets."""

from __future__ import annotations

from contextlib import suppress

import anyio.lowlevel
import zmq
import zmq.asyncio

from accelbench.messages import Message, decode
from accelbench.transport import LINGER_MS, Stamper


class AsyncLink:
    """A socket with one peer, bound unless it is told to `connect`.

    Waiting and taking are separate steps, because a receive that is cancelled can lose its message.
    """

    def __init__(self, kind: zmq.SocketType, endpoint: str, *, connect: bool = False) -> None:
        self._socket = zmq.asyncio.Context.instance().socket(kind)
        self._socket.linger = LINGER_MS
        (self._socket.connect if connect else self._socket.bind)(endpoint)
        self._stamper = Stamper()

    async def wait_readable(self) -> None:
        await anyio.lowlevel.checkpoint()
        await self._socket.poll()

    async def take(self) -> Message | None:
        try:
            body = await self._socket.recv(zmq.NOBLOCK)
        except zmq.Again:
            return None
        return decode(body)

    async def receive(self) -> Message:
        while True:
            await self.wait_readable()
            if message := await self.take():
                return message

    async def send(self, message: Message) -> None:
        """Never waits. A peer that has gone is noticed by whoever waits for its answer."""
        with suppress(zmq.Again):
            await self._socket.send(self._stamper.encode(message), zmq.NOBLOCK)

    def close(self, linger_ms: int = LINGER_MS) -> None:
        self._socket.close(linger_ms)
