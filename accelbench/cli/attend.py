"""Stay with a job: submit it, show its progress, act on Ctrl-C, and fetch its report."""

from __future__ import annotations

import shlex
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import anyio

from accelbench import protocol as p
from accelbench.cli import progress
from accelbench.cli.outcome import Ending, Fetched
from accelbench.cli.stopping import Stop
from accelbench.client.address import Address
from accelbench.client.connection import Connection, DaemonError
from accelbench.client.session import Session
from accelbench.private import PrivateSupervisor, SupervisorLostError
from accelbench.racing import first_of
from accelbench.report_file import Destination

T = TypeVar("T")

_TICK_S = 0.25
_CANCEL_PATIENCE_S = 15.0
_FIRST_CHECKPOINT_S, _LONGEST_CHECKPOINT_S = 10.0, 600.0


def ask(where: Address, work: Callable[[Session], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with _session(Connection(where)) as session:
            await session.greet()
            return await work(session)

    return anyio.run(connected)


def detached(where: Address, spec: p.JobSpec) -> str:
    with progress.display() as show:
        return ask(where, lambda session: session.submit(spec, on_event=show)).id


def submitted(where: Address, remote: str | None, spec: p.JobSpec, stop: Stop) -> Ending:
    """Only Ctrl-C cancels, and only a run: days of soak are too much to lose to a habit."""

    async def work(session: Session) -> Ending:
        attendant = _Attendant(session, stop, remote)

        async def submit_and_follow() -> None:
            job = await attendant.submit(spec)
            behind = f", behind {job.ahead} other{'s' * (job.ahead != 1)}" if job.ahead else ""
            ctrl_c = "leaves it running" if spec.soak else "cancels it"
            attendant.notice(f"Job {job.id} is on {where.label}{behind}. Ctrl-C {ctrl_c}.")
            await attendant.follow()

        await attendant.until_stopped(submit_and_follow)
        return await attendant.ending(cancel=not spec.soak and stop.signal == signal.SIGINT)

    return ask(where, work)


def watched(where: Address, remote: str | None, job: str, stop: Stop) -> Ending:
    async def work(session: Session) -> Ending:
        attendant = _Attendant(session, stop, remote)
        attendant.job = info = (await session.call(p.Status(job=job), p.JobStatus)).job
        if info.ahead:
            progress.say(f"Job {info.id} is queued behind {info.ahead}.")
        await attendant.until_stopped(attendant.follow)
        return await attendant.ending(cancel=False)

    return ask(where, work)


def privately(
    supervisor: PrivateSupervisor, spec: p.JobSpec, destination: Destination, stop: Stop
) -> Ending:
    async def work() -> Ending:
        connection = Connection(Address(supervisor.endpoint, "the supervisor"), supervisor.revive)
        async with _session(connection, private=True) as session:
            attendant = _Attendant(session, stop, None)

            async def submit_and_follow() -> None:
                await attendant.submit(spec)
                if spec.soak:
                    attendant.notice(
                        "No daemon runs this soak: it survives a lost terminal, but cannot survive "
                        "a reboot. For that, use `bench service install`."
                    )
                    await first_of(attendant.follow, lambda: attendant.checkpoint(destination))
                else:
                    await attendant.follow()

            await attendant.until_stopped(submit_and_follow)
            return await attendant.ending(cancel=True)

    try:
        return anyio.run(work)
    except SupervisorLostError as error:
        return Ending(None, None, stopped=False, problem=str(error))


async def fetch(session: Session, job: str, stopped: bool = False) -> Ending:
    info, text = await session.report(job)
    return Ending(info, Fetched.parse(text) if text else None, stopped, info.reason)


@asynccontextmanager
async def _session(connection: Connection, private: bool = False) -> AsyncIterator[Session]:
    try:
        yield Session(connection, private=private)
    finally:
        connection.close()


class _Attendant:
    def __init__(self, session: Session, stop: Stop, remote: str | None) -> None:
        self._session, self._stop, self._remote = session, stop, remote
        self._show: progress.Show = lambda _: None
        self.job: p.JobInfo | None = None

    def notice(self, text: str) -> None:
        self._show(p.Event(number=0, kind="notice", text=text))

    async def submit(self, spec: p.JobSpec) -> p.JobInfo:
        self.job = await self._session.submit(spec, on_event=self._show)
        return self.job

    async def follow(self) -> None:
        assert self.job is not None
        self.job = await self._session.follow(self.job.id, self._show)

    async def until_stopped(self, work: Callable[[], Awaitable[None]]) -> None:
        async def tick() -> None:
            while self._stop.signal is None:
                await anyio.sleep(_TICK_S - time.monotonic() % _TICK_S)
                self._show(None)

        with progress.display() as self._show:
            await first_of(work, tick)

    async def checkpoint(self, destination: Destination) -> None:
        """With no daemon, this file is all that outlasts a power cut."""
        assert self.job is not None
        wait_s, told = _FIRST_CHECKPOINT_S, False
        while True:
            await anyio.sleep(wait_s)
            with suppress(OSError, DaemonError):
                fetched = (await fetch(self._session, self.job.id)).fetched
                if fetched and fetched.has_work():
                    path = destination.save(fetched.report, fetched.text)
                    if not told:
                        self.notice(f"The report so far is kept in {path}, at most 10 minutes old.")
                    wait_s, told = min(2 * wait_s, _LONGEST_CHECKPOINT_S), True

    async def ending(self, *, cancel: bool) -> Ending:
        if self.job is None and (request := self._session.unanswered):
            # Asking again is the way to learn whether the interrupted request made a job.
            self._session.patience_s, cancel = _CANCEL_PATIENCE_S, True
            try:
                self.job = (await self._session.call(request, p.JobStatus)).job
            except DaemonError as error:
                if error.code == "unreachable" and not self._session.private:
                    return Ending(
                        None, None, True, left="It may have been queued: see `bench jobs`."
                    )
        if self.job is None:
            return Ending(None, None, stopped=True, problem="cancelled by the user")
        id, stopped = self.job.id, self.job.state not in p.ENDED
        flag = "" if self._remote is None else f" --remote {shlex.quote(self._remote)}"
        hint = f"See `bench watch {id}{flag}` and `bench cancel {id}{flag}`."
        if stopped and not cancel:
            return Ending(self.job, None, stopped, left=f"Job {id} goes on. {hint}")
        try:
            if stopped:
                self._session.patience_s = _CANCEL_PATIENCE_S
                await self._session.call(p.Cancel(job=id), p.JobStatus)
            return await fetch(self._session, id, stopped)
        except DaemonError as error:
            left = str(error) if self._session.private else f"{error} {hint}"
            return Ending(self.job, None, stopped, left=left)
