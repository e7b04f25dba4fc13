"""The sockets that clients talk to, and the refusal of whatever is not a request."""

from __future__ import annotations

import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import anyio.lowlevel
import msgspec
import zmq
import zmq.asyncio
from msgspec.structs import replace

from accelbench import protocol as p
from accelbench.errors import InputError, one_line

from .refusal import RefusalError
from .setting import Log

Answer = Callable[[p.Request], Awaitable[p.Reply]]
# Whether the sender of a frame may still speak. A key can be struck off while it is connected.
Admits = Callable[[zmq.Frame], bool]

_LARGEST_FRAME = 16 * p.LARGEST_REQUEST  # Past this, ZeroMQ drops the connection unanswered.
_QUEUED_PER_CLIENT = 64  # Twice those that may be open, since ZeroMQ counts a drained queue late.
_UNREAD_PER_CLIENT = 8
_MOST_OPEN_REQUESTS = 512
_MOST_OPEN_PER_CLIENT = 32
_LINGER_MS = 500


def open_router() -> zmq.asyncio.Socket:
    socket = zmq.asyncio.Context.instance().socket(zmq.ROUTER)
    socket.linger = _LINGER_MS
    socket.maxmsgsize = _LARGEST_FRAME
    # A client that stops reading loses its own replies, and holds up nothing.
    socket.sndhwm, socket.rcvhwm = _QUEUED_PER_CLIENT, _UNREAD_PER_CLIENT
    return socket


class Front:
    def __init__(
        self, socket: zmq.asyncio.Socket, answer: Answer, log: Log, admits: Admits
    ) -> None:
        self._socket, self._answer, self._log, self._admits = socket, answer, log, admits
        self._open: list[bytes] = []  # The client of each request that is being answered.

    async def serve(self) -> None:
        async with anyio.create_task_group() as group:
            while True:
                await anyio.lowlevel.checkpoint()
                await self._socket.poll()
                try:
                    name, *frames = await self._socket.recv_multipart(zmq.NOBLOCK, copy=False)
                except zmq.Again:
                    continue
                client = name.bytes
                # A REQ socket puts an empty frame first, and wants it back.
                route = [client, b""] if len(frames) > 1 and not len(frames[0]) else [client]
                if not self._admits(frames[0]):
                    continue
                seq = 0
                try:
                    body = _one_frame(frames[len(route) - 1 :])
                    envelope = _envelope(body)
                    seq = envelope.seq
                    request = _request(body, envelope)
                    self._require_room(client)
                except RefusalError as error:
                    await self._send(route, seq, self._refuse(error))
                else:
                    self._open.append(client)
                    group.start_soon(self._handle, route, request)

    def _require_room(self, client: bytes) -> None:
        if (
            len(self._open) >= _MOST_OPEN_REQUESTS
            or self._open.count(client) >= _MOST_OPEN_PER_CLIENT
        ):
            raise RefusalError("busy", "Too many requests are open at once. Try again shortly.")

    async def _handle(self, route: list[bytes], request: p.Request) -> None:
        try:
            reply = await self._answer(request)
        except RefusalError as error:
            reply = self._refuse(error)
        except InputError as error:
            reply = self._refuse(RefusalError("bad_job", str(error)))
        except OSError as error:
            message = f"The board's system refused: {error.strerror}. Check its disk."
            reply = self._refuse(RefusalError("full", message))
        except Exception as error:  # A defect must cost this request, and not the running job.
            self._log("internal_error", "error", traceback=traceback.format_exc())
            reply = p.Refused(code="error", message=f"The daemon failed: {one_line(repr(error))}")
        finally:
            self._open.remove(route[0])
        await self._send(route, request.seq, reply)

    def _refuse(self, error: RefusalError) -> p.Refused:
        message = one_line(str(error), 1000)
        if error.code != "missing_upload":  # That one is how an upload begins.
            self._log("request_refused", "warning", code=error.code, reason=message)
        return p.Refused(code=error.code, message=message)

    async def _send(self, route: list[bytes], seq: int, reply: p.Reply) -> None:
        body = msgspec.msgpack.encode(replace(reply, seq=seq, sent_ns=time.monotonic_ns()))
        with suppress(zmq.Again):
            await self._socket.send_multipart([*route, body], zmq.NOBLOCK)


def _one_frame(frames: list[zmq.Frame]) -> bytes:
    if len(frames) != 1:
        raise RefusalError("malformed", f"A request is one frame, not {len(frames)}.")
    return frames[0].bytes


def _envelope(body: bytes) -> p.Envelope:
    try:
        return msgspec.msgpack.decode(body, type=p.Envelope)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        _require_size(body)
        raise RefusalError(
            "malformed", f"A request is a MessagePack map with `type` and `protocol`: {error}."
        ) from None


def _request(body: bytes, envelope: p.Envelope) -> p.Request:
    _require_size(body)
    if envelope.protocol != p.PROTOCOL:
        raise RefusalError("protocol", p.mismatch(envelope.protocol, p.PROTOCOL))
    newer = "If the client is newer, upgrade accelbench on the board."
    if envelope.type not in p.REQUESTS:
        raise RefusalError("malformed", f"Unknown request {one_line(envelope.type, 40)!r}. {newer}")
    try:
        return msgspec.msgpack.decode(body, type=p.REQUESTS[envelope.type])
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        remedy = newer if "unknown field" in str(error) else "Correct it."
        raise RefusalError(
            "malformed", f"A bad {envelope.type}: {one_line(str(error), 200)}. {remedy}"
        ) from None


def _require_size(body: bytes) -> None:
    if len(body) > p.LARGEST_REQUEST:
        raise RefusalError("malformed", p.too_large(len(body)))
