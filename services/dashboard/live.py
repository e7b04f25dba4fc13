"""A daemon's queue and running job. Nothing here can submit, cancel or delete."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

import anyio

from accelbench import protocol as p
from accelbench.client.address import Address
from accelbench.client.connection import Connection
from accelbench.client.session import FIRST_CONTACT_S, Session
from accelbench.errors import InputError

from .result_view import as_shown

# However many pages are open, the board is asked this often at most: it is being measured.
_FRESH_S = 1.0
_MOST_EVENTS, _MOST_ENDED = 30, 20


class Live:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._session: Session | None = None
        self._turn = anyio.Lock()
        self._seen: Any = None
        self._seen_at = 0.0
        self._followed: str | None = None
        self._events: deque[p.Event] = deque(maxlen=_MOST_EVENTS)

    async def look(self) -> Any:
        async with self._turn:
            if self._seen is None or time.monotonic() - self._seen_at >= _FRESH_S:
                try:
                    self._seen = as_shown(await self._ask())
                except InputError as error:
                    self.close()
                    self._seen = as_shown({"unreachable": str(error)})
                self._seen_at = time.monotonic()
            return self._seen

    def close(self) -> None:
        if self._session:
            self._session.connection.close()
        self._session = self._followed = None

    async def _ask(self) -> dict[str, object]:
        if self._session is None:
            self._session = Session(Connection(self._address))
            self._session.patience_s = FIRST_CONTACT_S
        welcome = await self._session.greet()
        jobs = (await self._session.call(p.ListJobs(), p.Jobs)).jobs
        running = next((job for job in jobs if job.state == "running"), None)
        if running is None or running.id != self._followed:
            self._followed = running.id if running else None
            self._events.clear()
        if running:
            after = self._events[-1].number if self._events else None
            status = await self._session.call(p.Status(job=running.id, after=after), p.JobStatus)
            known = set() if after is None else {(one.number, one.text) for one in self._events}
            self._events.extend(e for e in status.events if (e.number, e.text) not in known)
        return {
            "device": welcome.device_name,
            "version": welcome.version,
            "running": running,
            "events": list(self._events),
            "queued": [job for job in jobs if job.state == "queued"],
            "ended": [job for job in reversed(jobs) if job.state in p.ENDED][:_MOST_ENDED],
        }
