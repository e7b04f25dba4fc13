"""The protocol's requests as calls. The command line and the public clients are built on it."""

from __future__ import annotations

import gzip
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio.to_thread

from accelbench import endpoints
from accelbench import protocol as p
from accelbench.client import upload
from accelbench.client.address import Address, why_closed
from accelbench.client.connection import Connection, DaemonError, R

FIRST_CONTACT_S = 5.0
PATIENCE_S = 120.0
_HOLD_S = 10.0
_UPLOAD_TRIES = 5
_BUSY_RETRY_S = 0.5
_MOST_AT_ONCE = 14  # Of each kind, which together keeps within what a daemon takes of one client.


class UploadTooLargeError(DaemonError):
    """The board has no room for this job's files, and may have for another's."""


class Session:
    def __init__(self, connection: Connection, *, private: bool = False) -> None:
        self.connection, self.private = connection, private
        self.patience_s = PATIENCE_S
        self.unanswered: p.Submit | None = None  # Sent, so it may or may not have become a job.
        self._calls, self._holds = anyio.Semaphore(_MOST_AT_ONCE), anyio.Semaphore(_MOST_AT_ONCE)

    async def greet(self, patience_s: float = FIRST_CONTACT_S) -> p.Welcome:
        endpoint = self.connection.address.endpoint
        if not (self.private or endpoints.is_tcp(endpoint)) and (why := why_closed(endpoint)):
            raise DaemonError("unreachable", why)
        patience_s = self.patience_s if self.private else patience_s
        return await self.connection.call(p.Hello(), p.Welcome, patience_s)

    async def call(self, request: p.Request, answer: type[R]) -> R:
        async with self._calls:
            return await self._unhurried(request, answer, self.patience_s)

    async def _unhurried(self, request: p.Request, answer: type[R], patience_s: float) -> R:
        deadline = time.monotonic() + patience_s
        while True:
            try:
                return await self.connection.call(request, answer, patience_s)
            except DaemonError as error:
                if error.code != "busy" or time.monotonic() > deadline:
                    raise
            await anyio.sleep(_BUSY_RETRY_S)

    async def submit(
        self, spec: p.JobSpec, key: str | None = None, on_event: upload.OnProgress | None = None
    ) -> p.JobInfo:
        spec, files = (
            (spec, {}) if self.private else await anyio.to_thread.run_sync(upload.by_hash, spec)
        )
        return await self.submit_hashed(spec, files, key or uuid.uuid4().hex, on_event)

    async def submit_hashed(
        self,
        spec: p.JobSpec,
        files: dict[str, Path],
        key: str,
        on_event: upload.OnProgress | None = None,
    ) -> p.JobInfo:
        """For a job that has been through `upload.by_hash`."""
        request = p.Submit(key=key, job=spec)
        tries = 0
        while True:
            try:
                # Only once it is asked for: a job that would be refused anyway costs no upload.
                if tries:
                    await upload.upload(files, self._send_part, on_event)
                self.unanswered = request
                return (await self.call(request, p.JobStatus)).job
            except DaemonError as error:
                self.unanswered = None
                tries += 1
                if error.code != "missing_upload" or tries > _UPLOAD_TRIES:
                    raise

    async def _send_part(self, request: p.Request) -> p.Held:
        try:
            return await self.call(request, p.Held)
        except DaemonError as error:
            if error.code != "full":
                raise
            raise UploadTooLargeError(error.code, str(error)) from None

    async def follow(
        self, job: str, on_event: upload.OnProgress | None, patience_s: float = math.inf
    ) -> p.JobInfo:
        """Until the job ends, or the daemon has been out of reach for `patience_s`."""
        after, lost, heard_at = None, False, time.monotonic()
        hold_s = min(_HOLD_S, patience_s / 2)

        def tell(event: p.Event) -> None:
            if on_event:
                on_event(event)

        while True:
            request = p.Status(job=job, after=after, wait_s=0 if lost else hold_s)
            try:
                async with self._holds:
                    status = await self._unhurried(request, p.JobStatus, hold_s + FIRST_CONTACT_S)
            except DaemonError as error:
                if error.code not in ("unreachable", "busy"):
                    raise
                if time.monotonic() - heard_at > patience_s:
                    raise
                if not lost:
                    tell(p.Event(number=0, kind="notice", text=f"{error} Still trying."))
                lost = True
                continue
            if lost:
                tell(p.Event(number=0, kind="notice", text="In contact again."))
            lost, heard_at = False, time.monotonic()
            for event in status.events:
                after = event.number
                tell(event)
            if status.job.state in p.ENDED:
                return status.job

    async def report(self, job: str) -> tuple[p.JobInfo, bytes | None]:
        reply = await self.call(p.AskReport(job=job), p.ReportData)
        return reply.job, reply.gzip and gzip.decompress(reply.gzip)


@asynccontextmanager
async def connected(where: Address, patience_s: float = PATIENCE_S) -> AsyncIterator[Session]:
    session = Session(Connection(where))
    session.patience_s = patience_s
    try:
        yield session
    finally:
        session.connection.close()
