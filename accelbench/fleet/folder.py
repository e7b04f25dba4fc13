"""The results folder. A job is done once its report is there; the rest lies hidden in `.fleet`.

Before a job is sent to a board, a claim says so here, with the key that it is sent under. Whoever
comes after a crash can therefore find the job again, to adopt it or to clear it away.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from accelbench.errors import InputError
from accelbench.protocol import JobSpec
from accelbench.report import Record

_OWN = ".fleet"
_LARGEST_RECORD = 2**22


class Claim(Record, frozen=True, kw_only=True):
    report: str  # The name of the job's report.
    key: str
    spec: JobSpec  # As sent. Sending it again is the only way from a key to its job.
    job: str | None = None  # The board's id for it, once that is known.


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._own = path, path / _OWN
        self.scratch = self._own / "scratch"  # Emptied when a run begins.

    @contextmanager
    def held(self) -> Iterator[str]:
        """Gives a word that names this run. The lock ends with the process, however that ends."""
        with ExitStack() as stack:
            try:
                self._own.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self._own / "lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(exist_ok=True)
                self._write(self._own / "run", (run := uuid.uuid4().hex[:12]).encode())
            except BlockingIOError:
                raise InputError(
                    f"Another `bench fleet` is filling {self.path}. "
                    "Wait for it, or give --results another folder."
                ) from None
            except OSError as error:
                raise InputError(
                    f"Cannot write to {self.path}: {error.strerror}. Give --results another folder."
                ) from None
            yield run

    def is_held_by(self, run: str) -> bool:
        """From another machine: whether it sees the same folder."""
        with suppress(OSError):
            return (self._own / "run").read_text() == run
        return False

    def has(self, report: str) -> bool:
        return os.path.lexists(self.path / report)

    def save(self, report: str, text: str) -> None:
        """It is on the disk when this returns, so the board's copy may go. The first one stays."""
        if not self.has(report):
            self._write(self.path / report, text.encode(), sync=True)

    def claim(self, board: str, claim: Claim) -> None:
        (self._own / "claims" / board).mkdir(parents=True, exist_ok=True)
        self._write(self._own / "claims" / board / claim.report, msgspec.json.encode(claim))

    def release(self, board: str, claim: Claim) -> None:
        (self._own / "claims" / board / claim.report).unlink(missing_ok=True)

    def claims(self, board: str) -> dict[str, Claim]:
        found = {}
        for path in sorted((self._own / "claims" / board).glob("*.json")):
            # One that a power cut has emptied costs a job's place on its board, and no more.
            with suppress(FileNotFoundError, msgspec.MsgspecError):
                claim = msgspec.json.decode(path.read_bytes(), type=Claim)
                found[path.name] = msgspec.structs.replace(claim, report=path.name)
        return found

    def pools(self) -> dict[str, list[str]]:
        path = self._own / "pools.json"
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            if path.is_file() and path.stat().st_size < _LARGEST_RECORD:
                return msgspec.json.decode(path.read_bytes(), type=dict[str, list[str]])
        return {}

    def note_pools(self, pools: Mapping[str, list[str]]) -> None:
        """For the dashboard, which has no plan. Other plans' pools stay."""
        self._write(self._own / "pools.json", msgspec.json.encode(self.pools() | dict(pools)))

    def _write(self, path: Path, data: bytes, *, sync: bool = False) -> None:
        partial = self.scratch / uuid.uuid4().hex
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if sync:
            descriptor = os.open(path.parent, os.O_RDONLY)
            with suppress(OSError):  # Some shared file systems cannot sync a folder.
                os.fsync(descriptor)
            os.close(descriptor)
