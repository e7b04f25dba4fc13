"""Room for a connection to each of hundreds of boards."""

from __future__ import annotations

import resource

import zmq
import zmq.asyncio

from accelbench.errors import InputError

_FILES_BESIDES = 256
_SOCKETS_PER_BOARD = 6  # A connection has three, and the last one's may not have gone yet.


def allow_connections(boards: int, files_each: int) -> None:
    """Call it before the first socket is made: ZeroMQ settles its own limit then."""
    needed = boards * files_each + _FILES_BESIDES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(
            f"{boards:,} boards need {needed:,} open files, and this user may have {hard:,}. "
            "Raise the hard limit (`ulimit -Hn`), or name fewer boards."
        )
    if soft != resource.RLIM_INFINITY and soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    context = zmq.asyncio.Context.instance()
    context.set(
        zmq.MAX_SOCKETS, max(int(context.get(zmq.MAX_SOCKETS)), boards * _SOCKETS_PER_BOARD)
    )
