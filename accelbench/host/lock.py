"""One measurement at a time on a machine, whoever runs it."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import sys

# An abstract socket has no file: it is shared by all users and ends with its process.
_ADDRESS = "\0accelbench-machine"
_FILE_ELSEWHERE = "/tmp/accelbench.lock"


def try_lock() -> int | None:
    """A descriptor that holds the machine until it is closed, or None if another process has it."""
    if sys.platform == "linux":
        with socket.socket(socket.AF_UNIX) as holder:
            try:
                holder.bind(_ADDRESS)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return None
            return holder.detach()
    descriptor = os.open(_FILE_ELSEWHERE, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
