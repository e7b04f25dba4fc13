"""Boards that measure nothing. They speak the real protocol, through the daemon's own front."""

import asyncio
import functools
import gzip
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import zmq
from zmq.utils import z85

from accelbench import protocol as p
from accelbench.services.supervisor.front import Front, open_router
from accelbench.services.supervisor.refusal import RefusalError

from . import reports

_STEPS = 12  # As many as an official run of mobilenetv2 tells of.


@functools.cache
def _report(ms):
    return msgspec.json.encode(reports.report("@BOARD@", ms=ms))


@dataclass
class Job:
    id: str
    spec: p.JobSpec
    state: str = "queued"
    reason: str | None = None
    events: list = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def announce(self):
        self.changed.set()
        self.changed = asyncio.Event()

    def end(self, state, reason=None):
        if self.state not in p.ENDED:
            self.state, self.reason = state, reason
            self.announce()

    @property
    def info(self):
        return p.JobInfo(
            id=self.id,
            state=self.state,
            kind="soak" if self.spec.soak else "run",
            models=[self.spec.models[0].name],
            submitted="2026-01-01T00:00:00",
            reason=self.reason,
        )


class Board:
    """A test steers it by its attributes, from any thread."""

    def __init__(self, name, job_s):
        self.name, self.job_s, self.ms = name, job_s, 10.0
        self.silent = False  # Cut off: it hears nothing, and its jobs go on.
        self.paused = False  # Its running job does not end.
        self.on_start = lambda job: None  # It may return why the job fails.
        self.on_request = lambda request: None  # It may raise a refusal.
        self.lose_reply = lambda request: False
        self.jobs, self.started, self._keys = {}, [], {}
        self.public_key = self.endpoint = None

    def add(self, spec):
        job = Job(secrets.token_hex(4), spec)
        self.jobs[job.id] = job
        self._queue.put_nowait(job)
        return job

    def bind(self, endpoint):
        self._socket, self._queue = open_router(), asyncio.Queue()
        self._socket.linger = 0
        if endpoint.startswith("tcp"):
            public, self._socket.curve_secretkey = zmq.curve_keypair()
            self._socket.curve_server, self.public_key = True, z85.decode(public)
        self._socket.bind(endpoint)
        self.endpoint = self._socket.last_endpoint.decode()

    async def serve(self):
        front = Front(self._socket, self._reply, lambda *_, **__: None, lambda _: not self.silent)
        with self._socket:
            await asyncio.gather(front.serve(), self._work())

    async def _work(self):
        while job := await self._queue.get():
            if job.state != "queued":
                continue
            job.state, began = "running", time.monotonic()
            self.started.append(job)
            failure = self.on_start(job) or None
            for step in range(1, _STEPS + 1):
                job.events.append(p.Event(number=step, kind="progress", text="measuring"))
                job.announce()
                await asyncio.sleep(began + self.job_s * step / _STEPS - time.monotonic())
            while self.paused and job.state == "running":
                await asyncio.sleep(0.01)
            job.end("failed" if failure else "done", failure)

    async def _reply(self, request):
        self.on_request(request)
        reply = await self._answer(request)
        if self.silent or self.lose_reply(request):
            await asyncio.Event().wait()
        return reply

    async def _answer(self, request):
        match request:
            case p.Hello():
                return p.Welcome(version="0.1", device_name="simulated", meters=[])
            case p.ListJobs():
                return p.Jobs(jobs=[job.info for job in self.jobs.values()])
            case p.AskVitals():
                raise RefusalError("malformed", "Unknown request 'AskVitals'.")
            case p.Submit():
                if request.key not in self._keys:
                    self._keys[request.key] = self.add(request.job)
                if (job := self._keys[request.key]).id not in self.jobs:
                    raise RefusalError("bad_job", "That key's job has been deleted.")
                return p.JobStatus(job=job.info)
            case p.Delete():
                self.jobs.pop(request.job, None)
                return p.Deleted()
        if (job := self.jobs.get(request.job)) is None:
            raise RefusalError("unknown_job", "There is no such job.")
        match request:
            case p.AskReport():
                text = _report(self.ms).replace(b"@BOARD@", job.spec.device_name.encode())
                # Each run has its own time, or it would count as a copy of another.
                text = text.replace(b'"boot"', f'"{job.id}"'.encode())
                return p.ReportData(job=job.info, gzip=gzip.compress(text, 1))
            case p.Cancel():
                job.end("cancelled", "cancelled by the user")
                return p.JobStatus(job=job.info)
        if job.state not in p.ENDED and not job.events[request.after or 0 :]:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(job.changed.wait(), request.wait_s)
        return p.JobStatus(job=job.info, events=job.events[request.after or 0 :])


class Lab:
    """Boards `b1`, `b2`... in a thread of their own: on ipc in `folder`, or else on loopback."""

    def __init__(self, count, job_s=0.02, folder=None):
        self.boards = [Board(f"b{number}", job_s) for number in range(1, count + 1)]
        self._folder, self._ready = folder, threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __getitem__(self, name):
        return self.boards[int(name[1:]) - 1]

    @property
    def started(self):
        return [job for board in self.boards for job in board.started]

    @property
    def stored(self):
        return [job for board in self.boards for job in board.jobs.values()]

    def call(self, function):
        """In the boards' own thread."""

        async def run():
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def plan(self, path, work, top=""):
        """All the boards make the pool `lab`."""
        boards = "".join(f'{board.name} = "{board.endpoint}"\n' for board in self.boards)
        names = [board.name for board in self.boards]
        path.write_text(f"{top}\n[boards]\n{boards}[pools]\nlab = {names}\n{work}")
        return path

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        for board in self.boards:
            on_ipc = f"ipc://{self._folder}/{board.name}"
            board.bind(on_ipc if self._folder else "tcp://127.0.0.1:*")
        self._serving = [asyncio.create_task(board.serve()) for board in self.boards]
        _report(10.0)
        self._ready.set()
        await self._stop.wait()

    def __enter__(self):
        self._thread.start()
        assert self._ready.wait(120)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
