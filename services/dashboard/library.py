"""The results folder, kept up to date. It is looked at only while someone has a page open."""

from __future__ import annotations

import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

from accelbench import results_folder
from accelbench.results_folder import Contents, Source, shortest_first

# A page waits this long for new files, and then shows what has been read so far.
_PATIENCE_S = 0.3
_LEAST_PAUSE_S = 0.5


class _File(NamedTuple):
    source: Source
    stamp: tuple[int, ...] | None
    contents: Contents


class Snapshot(NamedTuple):
    version: str
    contents: Contents
    sources: dict[str, Source]  # By the id of each result, soak and diagnosis.
    unread: int


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, _File] = {}
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._life = os.urandom(4).hex()  # A page can outlive one server and meet the next.
        self._changes, self._unread, self._looked_at = 0, 0, -_LEAST_PAUSE_S
        self._snapshot: Snapshot | None = None

    def refresh(self) -> None:
        with self._lock:
            idle = self._reader is None or not self._reader.is_alive()
            if idle and time.monotonic() - self._looked_at >= _LEAST_PAUSE_S:
                self._reader = threading.Thread(target=self.read_changes, daemon=True)
                self._reader.start()
            reader = self._reader
        if reader:
            reader.join(_PATIENCE_S)

    def read_changes(self) -> None:
        # Stamped before it is read, so that a file that is still being copied is read again.
        present = {one.name: (one, one.stamp()) for one in results_folder.find(self.folder)}
        with self._lock:
            stale = [n for n, file in self._files.items() if present.get(n) != file[:2]]
            for name in stale:
                del self._files[name]
            fresh = [found for name, found in present.items() if name not in self._files]
            self._changes += bool(stale or fresh)
            self._unread = len(fresh)
        for source, stamp in fresh:
            contents = results_folder.read(source)
            with self._lock:
                self._files[source.name] = _File(source, stamp, contents)
                self._changes += 1
                self._unread -= 1
        self._looked_at = time.monotonic()

    def snapshot(self) -> Snapshot:
        with self._lock:
            version = f"{self._life}-{self._changes}"
            if self._snapshot is None or self._snapshot.version != version:
                files = [self._files[name] for name in sorted(self._files, key=shortest_first)]
                sources: dict[str, Source] = {}
                for file in reversed(files):  # The first that has it wins, as in `combine`.
                    sources |= {one.id: file.source for one in file.contents.held}
                contents = results_folder.combine(file.contents for file in files)
                self._snapshot = Snapshot(version, contents, sources, self._unread)
            return self._snapshot
