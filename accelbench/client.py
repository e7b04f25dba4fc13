"""Start a private supervisor, give it a job, and put the report together from what it sends."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import zmq
from msgspec.structs import replace

from accelbench import messages as m
from accelbench.errors import InputError
from accelbench.job import SITE_FILE, Job, Site
from accelbench.lifetime import describe_exit, last_words, service_command, service_environment
from accelbench.report import Report, Result
from accelbench.transport import Link, ipc_endpoint

_POLL_S = 0.25
_CANCEL_PATIENCE_S = 5.0
_EXIT_PATIENCE_S = 5.0
_LONGEST_TEMP_PATH = 60  # A socket's whole path must fit in 103 bytes.
_LOG = "supervisor.log"


class PrivateSupervisor:
    def __init__(self, process: subprocess.Popen[bytes], run_dir: Path) -> None:
        self._process, self._run_dir = process, run_dir
        self.link = Link.connect(zmq.DEALER, ipc_endpoint(run_dir, "supervisor"))

    def how_it_died(self) -> str | None:
        if (code := self._process.poll()) is None:
            return None
        said = last_words(self._run_dir / _LOG)
        ending = describe_exit(code) if code else "was told to stop"
        return f"the supervisor {ending}{f': {said}' if said else ''}"


@contextmanager
def private_supervisor(site: Site) -> Iterator[PrivateSupervisor]:
    run_dir = _make_run_dir(site)
    try:
        with (run_dir / _LOG).open("wb") as log:
            process = subprocess.Popen(
                service_command("supervisor", str(run_dir)),
                stdin=subprocess.PIPE,  # It ends when this closes.
                stdout=log,
                stderr=log,
                cwd=run_dir,
                env=service_environment(),
                start_new_session=True,  # Ctrl-C must reach the client alone.
            )
        supervisor = PrivateSupervisor(process, run_dir)
        try:
            yield supervisor
        finally:
            supervisor.link.close(0)
            try:
                process.communicate(timeout=_EXIT_PATIENCE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
    finally:
        shutil.rmtree(run_dir, ignore_errors=True)


class Outcome(NamedTuple):
    report: Report | None  # None if the run ended before any model was ready.
    interrupted: str | None


def run_job(
    supervisor: PrivateSupervisor,
    job: Job,
    on_event: Callable[[m.Message | None], None],
    wants_to_stop: Callable[[], bool],
) -> Outcome:
    """`on_event` also gets None a few times a second, to move a progress bar."""
    supervisor.link.send(m.Submit(protocol=m.PROTOCOL, job=job))
    header: Report | None = None
    results: dict[int, Result] = {}
    cancelled_at: float | None = None
    while True:
        died = supervisor.how_it_died()  # Before the receive, so its last messages are read.
        message = supervisor.link.receive(_POLL_S)
        if isinstance(message, m.Refused):
            raise InputError(message.message)
        if isinstance(message, m.Started):
            header = message.report
        elif isinstance(message, m.ResultSoFar):
            results[message.index] = message.result
        elif isinstance(message, m.Finished):
            interrupted = message.interrupted
            break
        elif message is None and died:
            interrupted = died
            break
        on_event(message)
        if cancelled_at is None and wants_to_stop():
            supervisor.link.send(m.Cancel())
            cancelled_at = time.monotonic()
        if cancelled_at is not None and time.monotonic() > cancelled_at + _CANCEL_PATIENCE_S:
            interrupted = "cancelled by the user, and the supervisor did not answer"
            break
    if header is None or not results:
        return Outcome(None, interrupted)
    ordered = [results[index] for index in sorted(results)]
    return Outcome(replace(header, results=ordered, interrupted=interrupted), interrupted)


def _make_run_dir(site: Site) -> Path:
    """Only its owner can open it, and so the sockets in it."""
    settings = msgspec.json.encode(site)
    try:
        short = len(tempfile.gettempdir().encode()) <= _LONGEST_TEMP_PATH
        run_dir = Path(tempfile.mkdtemp(prefix="accelbench-", dir=None if short else "/tmp"))
        (run_dir / SITE_FILE).write_bytes(settings)
    except OSError as error:
        raise InputError(
            f"Cannot make a temporary folder: {error}. Free some space, or set TMPDIR."
        ) from None
    return run_dir
