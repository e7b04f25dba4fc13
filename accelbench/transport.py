"""Stamped messages over ZeroMQ sockets, for synchronous processes."""

from __future__ import annotations

import itertools
import time
from pathlib import Path

import msgspec
import zmq

from accelbench.messages import Message, decode

# Finite, or closing a socket whose peer has died would hang.
LINGER_MS = 2000


def ipc_endpoint(folder: Path, name: str) -> str:
    return f"ipc://{folder / name}"


class Stamper:
    """Numbers and times the messages of one link."""

    def __init__(self) -> None:
        self._sequence = itertools.count(1)

    def encode(self, message: Message) -> bytes:
        stamped = msgspec.structs.replace(
            message, seq=next(self._sequence), sent_ns=time.monotonic_ns()
        )
        return msgspec.msgpack.encode(stamped)


class Link:
    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self.socket = socket
        self._stamper = Stamper()

    @classmethod
    def connect(cls, kind: zmq.SocketType, endpoint: str) -> Link:
        socket = _socket(kind)
        socket.reconnect_ivl = 10  # The peer may still be starting.
        socket.reconnect_ivl_max = 200
        socket.connect(endpoint)
        return cls(socket)

    @classmethod
    def bind(cls, kind: zmq.SocketType, endpoint: str) -> Link:
        socket = _socket(kind)
        socket.bind(endpoint)
        return cls(socket)

    def send(self, message: Message) -> None:
        """Never blocks. Past ZeroMQ's queue of 1000 the message is lost, and `seq` shows it."""
        try:
            self.socket.send(self._stamper.encode(message), zmq.NOBLOCK)
        except zmq.Again:
            return

    def receive(self, timeout_s: float | None = None) -> Message | None:
        if timeout_s is None or self.socket.poll(max(0, round(timeout_s * 1000))):
            return decode(self.socket.recv())
        return None

    def close(self, linger_ms: int = LINGER_MS) -> None:
        self.socket.close(linger_ms)


def flush_and_close_all() -> None:
    zmq.Context.instance().destroy(LINGER_MS)


def _socket(kind: zmq.SocketType) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger = LINGER_MS
    return socket
