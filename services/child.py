"""What every child of the supervisor does first and last."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import zmq

from accelbench.lifetime import end_with_parent
from accelbench.messages import Message, Ready
from accelbench.transport import Link, flush_and_close_all

# After the aggregator's data socket: the one on which it tells the present temperatures.
PRESENT_SUFFIX = "-now"


def serve(work: Callable[[Link, Message], None]) -> NoReturn:
    """Connect to the endpoint on the command line, and give `work` the first message."""
    end_with_parent(signal.SIGKILL)
    supervisor = Link.connect(zmq.DEALER, sys.argv[1])
    supervisor.send(Ready())
    task = supervisor.receive()
    assert task is not None
    work(supervisor, task)
    flush_and_close_all()
    # A runtime's destructors can be slow or hang, and there is nothing left to save.
    os._exit(0)
