"""Requests and their replies, over a link that may break. Every request is safe to send again."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import anyio
import anyio.lowlevel
import msgspec
import zmq
import zmq.asyncio
from msgspec.structs import replace
from zmq.utils.monitor import parse_monitor_message

from accelbench import endpoints
from accelbench import protocol as p
from accelbench.client.address import Address
from accelbench.errors import InputError

R = TypeVar("R", bound=p.Reply)

_POLL_MS = 500
_RESEND_S = 30.0
_SILENT_LINK_S = 15  # The kernel gives up a connection this quiet, and ZeroMQ makes a new one.
_LARGEST_REPLY = 2**26
_HANDSHAKE_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_WATCHED = (
    zmq.EVENT_CONNECTED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | _HANDSHAKE_FAILED
)


class DaemonError(InputError):
    """The daemon refused, or could not be reached. `code` says why; the message, what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    def __init__(self, address: Address, on_poll: Callable[[], None] | None = None) -> None:
        self.address, self._on_poll = address, on_poll
        self.is_up = False
        self._socket = _open(address)
        self._monitor = self._socket.get_monitor_socket(_WATCHED)
        self._poller = zmq.asyncio.Poller()
        for socket in (self._socket, self._monitor):
            self._poller.register(socket, zmq.POLLIN)
        self._numbers = itertools.count(1)
        self._replies: dict[int, p.Reply | None] = {}
        self._pumped: anyio.Event | None = None
        self._seen = 0  # Every kind of event so far.
        self._handshakes = 0
        try:
            self._socket.connect(endpoints.shortened(address.endpoint))
        except zmq.ZMQError:
            self.close()
            raise InputError(f"Cannot connect to {address.endpoint}. Name a host.") from None

    async def call(self, request: p.Request, answer: type[R], patience_s: float) -> R:
        seq = next(self._numbers)
        stamped = replace(request, protocol=p.PROTOCOL, seq=seq, sent_ns=time.monotonic_ns())
        body = msgspec.msgpack.encode(stamped)
        if len(body) > p.LARGEST_REQUEST:
            raise DaemonError("malformed", p.too_large(len(body)))
        self._replies[seq] = None
        try:
            with anyio.move_on_after(patience_s):
                reply = await self._exchange(seq, body)
                if isinstance(reply, p.Refused):
                    raise DaemonError(reply.code, reply.message)
                if not isinstance(reply, answer):
                    raise DaemonError(
                        "protocol", "The daemon's reply makes no sense. Upgrade both."
                    )
                return reply
        finally:
            del self._replies[seq]
        raise DaemonError("unreachable", self._why_silent())

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close(0)

    async def _exchange(self, seq: int, body: bytes) -> p.Reply:
        sent_on, resend_at = 0, 0.0
        while (reply := self._replies[seq]) is None:
            if self.is_up and (sent_on != self._handshakes or time.monotonic() > resend_at):
                with suppress(zmq.Again):
                    await self._socket.send(body, zmq.NOBLOCK)
                    sent_on, resend_at = self._handshakes, time.monotonic() + _RESEND_S
            await self._pump()
        return reply

    async def _pump(self) -> None:
        """One caller at a time reads, for all of them."""
        if self._pumped:
            await self._pumped.wait()
            return
        self._pumped = pumped = anyio.Event()
        try:
            if self._on_poll:
                self._on_poll()
            await anyio.lowlevel.checkpoint()
            await self._poller.poll(_POLL_MS)
            with suppress(zmq.Again):
                while True:
                    self._note(await self._monitor.recv_multipart(zmq.NOBLOCK))
            with suppress(zmq.Again):
                while True:
                    self._file(await self._socket.recv(zmq.NOBLOCK))
        finally:
            self._pumped = None
            pumped.set()
        if self._seen & zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            raise DaemonError("denied", self._why_denied())

    def _note(self, frames: list[bytes]) -> None:
        event = int(parse_monitor_message(frames)["event"])
        self._seen |= event
        self.is_up = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
        self._handshakes += self.is_up

    def _file(self, body: bytes) -> None:
        try:
            envelope = msgspec.msgpack.decode(body, type=p.Envelope)
            if envelope.protocol != p.PROTOCOL:
                raise DaemonError("protocol", p.mismatch(p.PROTOCOL, envelope.protocol))
            if envelope.seq in self._replies:
                self._replies[envelope.seq] = p.reply_decoder.decode(body)
        except (ValueError, msgspec.MsgspecError):
            raise DaemonError(
                "protocol", f"{self.address.endpoint} does not answer as accelbench does. Check it."
            ) from None

    def _why_denied(self) -> str:
        own = self.address.own_keys
        return (
            f"{self.address.label} does not allow this machine's key. "
            f"On the board, run: bench allow {own.public.hex() if own else 'KEY'}"
        )

    def _why_silent(self) -> str:
        endpoint = self.address.endpoint
        if self.is_up:
            return f"The daemon at {endpoint} does not answer. Check its log, and `bench allow`."
        if self._handshakes:
            return (
                f"Contact with {endpoint} was lost. Check the network and the daemon; jobs go on."
            )
        if self._seen & (_HANDSHAKE_FAILED | zmq.EVENT_DISCONNECTED):
            return (
                f"{endpoint} broke off the handshake: it has another key than this machine was "
                "given, or is not accelbench. Pair again, as `bench allow` says on the board."
            )
        if self._seen & zmq.EVENT_CONNECTED:
            return (
                f"{endpoint} accepts connections and says nothing. Check the port and the daemon."
            )
        return (
            f"Nothing answers at {endpoint}. Check the address, that the daemon runs and listens "
            "there, and any firewall between."
        )


def _open(address: Address) -> zmq.asyncio.Socket:
    socket = zmq.asyncio.Context.instance().socket(zmq.DEALER)
    socket.linger, socket.maxmsgsize = 0, _LARGEST_REPLY
    socket.immediate = True  # Or a request that was given up on would be delivered hours later.
    socket.reconnect_ivl, socket.reconnect_ivl_max = 10, 100
    if address.board_key and address.own_keys:
        socket.curve_serverkey = address.board_key
        socket.curve_publickey, socket.curve_secretkey = address.own_keys
        socket.ipv6 = "[" in address.endpoint
        socket.reconnect_ivl, socket.reconnect_ivl_max = 100, 2000
        socket.connect_timeout = 4000
        socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 5, 5
        socket.tcp_maxrt = _SILENT_LINK_S * 1000
    return socket
