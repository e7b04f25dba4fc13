"""Jobs and their results in SQLite.

Changes wait in memory until `flush`, which makes one transaction of them in another thread. If the
disk is full they go on waiting, and are read as if they were stored, so no job loses anything.
"""

from __future__ import annotations

import sqlite3
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio
import anyio.to_thread
import msgspec

from accelbench.errors import InputError

from .refusal import NotYetError

SCHEMA_VERSION = 1
SYNC_PERIOD_S = 30.0  # What a power cut can cost. Each sync wears an SD card.

_SCHEMA = f"""
CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, key TEXT NOT NULL UNIQUE,
                   state TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE parts (job TEXT NOT NULL, kind TEXT NOT NULL, number INTEGER NOT NULL,
                    data BLOB NOT NULL, PRIMARY KEY (job, kind, number)) WITHOUT ROWID;
PRAGMA user_version = {SCHEMA_VERSION};
"""
_SAVE_JOB = """
INSERT INTO jobs VALUES (?, ?, ?, ?, ?)
ON CONFLICT (number) DO UPDATE SET state = excluded.state, record = excluded.record
"""

T = TypeVar("T")
# Of one job: each kind's parts by number, as compressed JSON.
Parts = dict[str, dict[int, bytes]]


class JobRow(NamedTuple):
    number: int
    id: str
    key: str
    state: str
    record: str


class _Put(NamedTuple):
    job: str
    kind: str
    number: int
    data: bytes


class _Drop(NamedTuple):
    job: str
    kind: str | None  # None drops them all.


_Change = JobRow | _Put | _Drop


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(data), type=kind)


class Store:
    def __init__(self, path: Path, *, durable: bool) -> None:
        self.problem: str | None = None  # Why the last flush failed.
        self._durable = durable
        self._waiting: list[_Change] = []
        self._busy = anyio.Lock()
        self._synced_at = time.monotonic()
        try:
            path.touch(0o600)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._prepare(path)
            self.size_bytes = self._size()
            self.rows_at_start = [JobRow(*row) for row in self._db.execute("SELECT * FROM jobs")]
        except (sqlite3.OperationalError, OSError) as error:
            raise NotYetError(
                f"Cannot open {path}: {error}. Check its disk and its owner."
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} is damaged: {error}. Move it away to start with no jobs."
            ) from None

    def save_job(self, row: JobRow) -> None:
        self._forget(lambda change: isinstance(change, JobRow) and change.id == row.id)
        self._waiting.append(row)

    def put(self, job: str, kind: str, number: int, value: object) -> None:
        self._forget(lambda change: isinstance(change, _Put) and change[:3] == (job, kind, number))
        self._waiting.append(_Put(job, kind, number, zlib.compress(msgspec.json.encode(value))))

    def drop(self, job: str, kind: str | None = None) -> None:
        self._forget(
            lambda change: (
                not isinstance(change, JobRow) and change.job == job and kind in (None, change.kind)
            )
        )
        self._waiting.append(_Drop(job, kind))

    def withdraw(self, job: str) -> None:
        """Give up on storing a job that was never accepted."""
        self._forget(lambda one: (one.id if isinstance(one, JobRow) else one.job) == job)

    async def flush(self, *, sync: bool = False) -> bool:
        """Whether all is stored. With `sync`, it would also outlast a power cut."""
        with anyio.CancelScope(shield=True):
            async with self._busy:
                if not (changes := list(self._waiting)):
                    return True
                # A job's state may be carried along by another task's flush.
                sync = sync or any(isinstance(change, JobRow) for change in changes)
                sync = sync or time.monotonic() - self._synced_at >= SYNC_PERIOD_S
                try:
                    await anyio.to_thread.run_sync(self._write, changes, sync)
                except sqlite3.Error as error:
                    self.problem = str(error)
                    return False
                written = set(map(id, changes))
                self._forget(lambda change: id(change) in written)
                self.problem = None
        return True

    async def parts(self, job: str) -> Parts:
        query = "SELECT kind, number, data FROM parts WHERE job = ?"
        found: Parts = {}
        async with self._busy:
            rows = await anyio.to_thread.run_sync(lambda: self._db.execute(query, [job]).fetchall())
            for kind, number, data in rows:
                found.setdefault(kind, {})[number] = data
            for change in self._waiting:
                if isinstance(change, _Put) and change.job == job:
                    found.setdefault(change.kind, {})[change.number] = change.data
                elif isinstance(change, _Drop) and change.job == job:
                    found = {k: v for k, v in found.items() if change.kind not in (None, k)}
        return found

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _forget(self, is_moot: Callable[[_Change], bool]) -> None:
        self._waiting = [change for change in self._waiting if not is_moot(change)]

    def _prepare(self, path: Path) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{path} has schema {version}, from a newer accelbench. Upgrade accelbench."
            )
        self._db.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
        if version == 0:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        if self._durable:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute(f"PRAGMA journal_size_limit = {2**23}")

    def _write(self, changes: list[_Change], sync: bool) -> None:
        db = self._db
        if self._durable:
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for change in changes:
                if isinstance(change, JobRow):
                    db.execute(_SAVE_JOB, change)
                elif isinstance(change, _Put):
                    db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)", change)
                elif change.kind:
                    db.execute("DELETE FROM parts WHERE job = ? AND kind = ?", change)
                else:
                    db.execute("DELETE FROM parts WHERE job = ?", [change.job])
        if sync:
            self._synced_at = time.monotonic()
        if any(isinstance(change, _Drop) and change.kind is None for change in changes):
            with suppress(sqlite3.OperationalError):  # Shrinking the file takes room too.
                db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        self.size_bytes = self._size()

    def _size(self) -> int:
        pages, free, size = (
            int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size
