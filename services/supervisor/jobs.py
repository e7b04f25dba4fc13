"""The queue: every job's state, in memory for quick answers and in the store for the next start."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections import deque
from typing import Any, Literal

import anyio
import msgspec
from msgspec import field
from msgspec.structs import replace

from accelbench.errors import one_line
from accelbench.identity import read_clock
from accelbench.job import Job
from accelbench.protocol import ENDED, Event, JobInfo, JobSpec, State
from accelbench.report import Record

from .refusal import RefusalError
from .store import JobRow, Store

_MOST_EVENTS, _LAST_NOTICES = 100, 3


class JobRecord(Record, frozen=True, kw_only=True):
    """Stored, so fields added later need defaults."""

    kind: Literal["run", "soak"]
    models: list[str]
    submitted: str
    fingerprint: str  # Of the request, to tell a resent one from another with the same key.
    uploads: list[str] = field(default_factory=list)
    # Starts that are held against it, the latest included. A soak that gets further clears them.
    attempts: int = 0
    boot_id: str = ""  # Of the latest start.
    stopped: str | None = None  # How the last start ended, if that was an orderly stop.
    reason: str | None = None
    bad_input: bool = False
    verdict: str | None = None
    study: str | None = None


class Entry:
    def __init__(self, number: int, id: str, key: str, state: State, record: JobRecord) -> None:
        self.number, self.id, self.key, self.state, self.record = number, id, key, state, record
        self.cancel: anyio.CancelScope | None = None  # Set while the runner has it.
        self.withdrawn = False  # It is being cancelled before the runner has taken it.
        self.ending = False  # Its last state is being stored.
        self._events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        # From a random number, so that a cursor from before a restart matches nothing.
        self._last_event = secrets.randbelow(2**48)
        self._ends_at: float | None = None
        self._changed: anyio.Event | None = None

    def tell(
        self, kind: str, text: str, remaining_s: float | None = None, done: float | None = None
    ) -> None:
        self._last_event += 1
        event = Event(
            number=self._last_event, kind=kind, text=text, remaining_s=remaining_s, done=done
        )
        self._events.append(event)
        if remaining_s is not None:
            self._ends_at = time.monotonic() + remaining_s
        self.announce()

    def events_after(self, number: int | None) -> list[Event]:
        """Whoever has missed some gets the notices and the present step."""
        events = list(self._events)
        if number is not None and 0 <= self._last_event - number <= _MOST_EVENTS:
            return [event for event in events if event.number > number]
        step = next((event for event in reversed(events) if event.kind == "progress"), None)
        return [
            replace(event, remaining_s=self.remaining_s()) if event is step else event
            for event in events
            if event is step or event.kind != "progress"
        ]

    def remaining_s(self) -> float | None:
        if self._ends_at is None or self.state != "running":
            return None
        return max(0.0, self._ends_at - time.monotonic())

    def announce(self) -> None:
        if self._changed:
            self._changed.set()
        self._changed = None

    async def wait_for_change(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def forget_progress(self) -> None:
        notices = [event for event in self._events if event.kind != "progress"]
        self._events = deque(notices[-_LAST_NOTICES:])


class Jobs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[str, Entry] = {}
        self._id_for_key: dict[str, str] = {}
        self._deleted: set[str] = set()
        self._arrived = anyio.Event()
        self._number = max((row.number for row in store.rows_at_start), default=0)
        for row in sorted(store.rows_at_start):
            self._id_for_key[row.key] = row.id
            if row.state == "deleted":
                self._deleted.add(row.id)
            else:
                state = msgspec.convert("queued" if row.state == "running" else row.state, State)
                record = msgspec.json.decode(row.record, type=JobRecord)
                self._entries[row.id] = Entry(row.number, row.id, row.key, state, record)
        store.rows_at_start = []

    def unfinished(self) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.state not in ENDED]

    def in_state(self, state: State) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.state == state]

    def find(self, id: str) -> Entry:
        """By its id, or by as much of the start as tells it from the others."""
        wanted = id.strip().lower()
        found = [self._entries[wanted]] if wanted in self._entries else []
        if not found and len(wanted) >= 4:
            found = [entry for entry in self._entries.values() if entry.id.startswith(wanted)]
        if len(found) != 1:
            raise RefusalError(
                "unknown_job", f"There is no job {one_line(id, 40)!r}. `bench jobs` lists them."
            )
        return found[0]

    def submitted_before(self, key: str, spec: JobSpec) -> Entry | None:
        if key not in self._id_for_key:
            return None
        entry = self._entries.get(self._id_for_key[key])
        if entry is None:
            raise RefusalError("bad_job", "That key's job has been deleted. Use a new key.")
        if entry.record.fingerprint != _fingerprint(spec):
            raise RefusalError(
                "bad_job", f"That key is job {entry.id}'s, which differs. Use a new key."
            )
        return entry

    async def add(self, key: str, spec: JobSpec, job: Job) -> Entry:
        """It is accepted only once it would outlast a power cut."""
        while (id := secrets.token_hex(4)) in self._entries or id in self._deleted:
            pass
        record = JobRecord(
            kind="soak" if job.soak else "run",
            models=list(dict.fromkeys(model.name for model in job.models)),
            submitted=read_clock().wall_time,
            fingerprint=_fingerprint(spec),
            uploads=sorted(set(job.uploads.values())),
            study=job.study,
        )
        self._number += 1
        entry = Entry(self._number, id, key, "queued", record)
        self._store.put(id, "job", 0, job)
        self._save(entry, "queued")
        if not await self._store.flush(sync=True):
            self._store.withdraw(id)
            raise RefusalError(
                "full", f"The board cannot store the job: {self._store.problem}. Free some space."
            )
        self._entries[id], self._id_for_key[key] = entry, id
        self._arrived.set()
        return entry

    def was_deleted(self, id: str) -> bool:
        return id in self._deleted

    def next_queued(self) -> Entry | None:
        return next((entry for entry in self.unfinished() if not entry.withdrawn), None)

    async def wait_for_work(self) -> None:
        while self.next_queued() is None:
            self._arrived = anyio.Event()
            await self._arrived.wait()

    async def change(self, entry: Entry, state: State, **changes: Any) -> bool:
        """Clients hear of a state once it is on the disk, so that no ending is ever taken back."""
        if entry.state in ENDED or entry.ending:
            return False
        entry.record = replace(entry.record, **changes)
        entry.ending = state in ENDED
        self._save(entry, state)
        await self._store.flush(sync=True)
        entry.state = state
        if state in ENDED:
            entry.forget_progress()
        entry.announce()
        return True

    async def delete(self, entry: Entry) -> None:
        """Its key is kept, so that a late copy of its request does not run it again."""
        del self._entries[entry.id]
        self._deleted.add(entry.id)
        self._store.drop(entry.id)
        self._store.save_job(JobRow(entry.number, entry.id, entry.key, "deleted", "{}"))
        await self._store.flush(sync=True)

    def infos(self) -> list[JobInfo]:
        queue = self.unfinished()
        return [self.info(entry, queue) for entry in self._entries.values()]

    def info(self, entry: Entry, queue: list[Entry] | None = None) -> JobInfo:
        record, ended = entry.record, entry.state in ENDED
        return JobInfo(
            id=entry.id,
            state=entry.state,
            kind=record.kind,
            models=record.models,
            submitted=record.submitted,
            reason=record.reason if ended else None,
            bad_input=record.bad_input and ended,
            verdict=record.verdict if ended else None,
            ahead=(queue or self.unfinished()).index(entry) if entry.state == "queued" else None,
            remaining_s=entry.remaining_s(),
            study=record.study,
        )

    def _save(self, entry: Entry, state: State) -> None:
        record = msgspec.json.encode(entry.record).decode()
        self._store.save_job(JobRow(entry.number, entry.id, entry.key, state, record))


def _fingerprint(spec: JobSpec) -> str:
    """The command is only a label, and may differ between two tries at the same work."""
    return hashlib.sha256(
        msgspec.json.encode(replace(spec, command=[]), order="sorted")
    ).hexdigest()
