"""Binding endpoints: ipc for whoever may open the file, TCP for the allowed keys alone."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq
import zmq.asyncio
from zmq.utils import z85

from accelbench import endpoints
from accelbench.errors import InputError
from accelbench.keys import Keyring

from .front import Admits, open_router
from .refusal import NotYetError
from .setting import Log, Setting

_DOMAIN = "accelbench"
_KEEPALIVE_S = 60


class AllowList:
    """Follows its file, so that allowing or striking off a key needs no restart."""

    def __init__(self, keyring: Keyring, log: Log) -> None:
        self._keyring, self._log = keyring, log
        self._keys: set[bytes] = set()
        self._version: object = None

    def callback(self, domain: str, key: bytes) -> bool:
        """What ZeroMQ's authenticator asks. The key is in Z85."""
        if not (allowed := key in self._current()):
            self._log("key_refused", "warning", key=z85.decode(key).hex())
        return allowed

    def admits(self, frame: zmq.Frame) -> bool:
        return str(frame.get("User-Id")).encode() in self._current()

    def _current(self) -> set[bytes]:
        try:
            status = self._keyring.allowed_file.stat()
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                self._version, self._keys = version, set()
                self._keys = {z85.encode(key) for key in self._keyring.allowed()}
        except (OSError, InputError) as error:
            self._log("allow_list_unreadable", "error", reason=str(error))
            return set()
        return self._keys


@contextmanager
def listening(setting: Setting) -> Iterator[list[tuple[zmq.asyncio.Socket, Admits]]]:
    local = [one for one in setting.endpoints if not endpoints.is_tcp(one)]
    remote = [one for one in setting.endpoints if endpoints.is_tcp(one)]
    with ExitStack() as stack:
        plain = stack.enter_context(open_router())
        sockets: list[tuple[zmq.asyncio.Socket, Admits]] = [(plain, lambda _: True)]
        for endpoint in local:
            stack.enter_context(_bound_ipc(plain, endpoint))
        if remote:
            keyring = Keyring(setting.state_dir)
            allow_list = AllowList(keyring, setting.log)
            stack.enter_context(_authenticator(allow_list))
            for ipv6 in (False, True):  # An IPv6 socket cannot bind every IPv4 form.
                if some := [one for one in remote if ("[" in one) == ipv6]:
                    secure = stack.enter_context(open_router())
                    _bind_tcp(secure, keyring, some, ipv6)
                    sockets.append((secure, allow_list.admits))
        yield sockets


@contextmanager
def _authenticator(allow_list: AllowList) -> Iterator[None]:
    from zmq.auth.asyncio import AsyncioAuthenticator

    authenticator = AsyncioAuthenticator(zmq.asyncio.Context.instance())
    authenticator.configure_curve_callback(_DOMAIN, allow_list)
    authenticator.start()
    try:
        yield
    finally:
        authenticator.stop()


def _bind_tcp(
    socket: zmq.asyncio.Socket, keyring: Keyring, some: Sequence[str], ipv6: bool
) -> None:
    socket.curve_secretkey = keyring.board_keys().secret
    socket.curve_server = True
    # Without these two, CURVE lets in any key whenever no authenticator answers.
    socket.zap_domain = _DOMAIN.encode()
    socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)
    socket.ipv6 = ipv6
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, _KEEPALIVE_S  # Laptops vanish unannounced.
    for endpoint in some:
        try:
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            passing = error.errno in (errno.EADDRNOTAVAIL, errno.ENODEV)
            raise (NotYetError if passing else InputError)(
                f"Cannot listen on {endpoint}: {os.strerror(error.errno or 0)}. "
                "Choose a free port, and * or one of this machine's addresses."
            ) from None


@contextmanager
def _bound_ipc(socket: zmq.asyncio.Socket, endpoint: str) -> Iterator[None]:
    path = endpoints.socket_path(endpoint)
    mask = os.umask(0o007)
    try:
        path.parent.mkdir(0o750, parents=True, exist_ok=True)
        _require_vacant(endpoint, path)
        socket.bind(endpoints.shortened(endpoint))
        path.chmod(0o660)
    except (OSError, zmq.ZMQError) as error:
        raise InputError(
            f"Cannot listen on {endpoint}: {os.strerror(error.errno or 0)}. Choose another path."
        ) from None
    finally:
        os.umask(mask)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _require_vacant(endpoint: str, path: Path) -> None:
    """ZeroMQ would delete whatever is there: a user's file, or another daemon's socket."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise InputError(f"Cannot listen on {endpoint}: a file is in the way. Choose another path.")
    if not isinstance(endpoints.knock(endpoint), ConnectionRefusedError):
        raise InputError(
            f"Something already listens on {endpoint}. Stop it, or choose another path."
        )
