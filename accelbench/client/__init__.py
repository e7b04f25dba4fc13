"""Drive a daemon from Python (docs/protocol.md). These names are public."""

from accelbench.client.asynchronous import AsyncClient
from accelbench.client.blocking import Client
from accelbench.client.connection import DaemonError
from accelbench.errors import InputError
from accelbench.protocol import Event, JobInfo

__all__ = ["AsyncClient", "Client", "DaemonError", "Event", "InputError", "JobInfo"]
