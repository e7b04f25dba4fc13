"""Users' files, kept by their SHA-256. They are a cache: those that no job needs make way."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from accelbench.host.headroom import MB
from accelbench.protocol import Chunk, Upload

from .refusal import RefusalError

DISK_RESERVE = 32 * MB  # Left for the running job's results.


class _Arrival:
    def __init__(self, partial: Path, size: int) -> None:
        self.partial, self.size = partial, size
        self.digest, self.offset = hashlib.sha256(), 0
        partial.touch(0o600)
        with partial.open("rb") as file:  # What an earlier try left.
            while block := file.read(MB):
                self.digest.update(block)
                self.offset += len(block)


class Uploads:
    """Its methods block, and are called one at a time."""

    def __init__(self, folder: Path, limit_mb: float) -> None:
        self._folder, self._limit = folder, limit_mb * MB
        self._arriving: dict[str, _Arrival] = {}
        folder.mkdir(0o700, exist_ok=True)

    def missing(self, hashes: Collection[str]) -> list[str]:
        return [sha256 for sha256 in hashes if not (self._folder / sha256).is_file()]

    def offer(self, files: Sequence[Upload], needed: Collection[str]) -> dict[str, int]:
        """Make room for the files, and return where to go on from in each that is not whole."""
        sizes = {file.sha256: file.size for file in files}
        absent = {sha256: sizes[sha256] for sha256 in self.missing(sizes)}
        if sum(sizes.values()) > self._limit:
            raise RefusalError(
                "full",
                f"The upload is {sum(sizes.values()) / MB:,.1f} MB, and the board takes "
                f"{self._limit / MB:,.1f} MB. Raise max_uploads_mb in the daemon's config.",
            )
        for sha256 in sizes.keys() - absent.keys():
            path = self._folder / sha256
            # Not the modification time, which tells a running job that its model has changed.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        if absent:
            self._make_room(absent, keep={*needed, *sizes})
        for sha256, size in absent.items():
            known = self._arriving.get(sha256)
            if known is None or known.size != size:
                self._arriving[sha256] = _Arrival(self._partial(sha256), size)
            self._keep_if_whole(sha256)
        return self.offsets(absent)

    def receive(self, chunk: Chunk) -> dict[str, int]:
        """A chunk that is not the next one is passed over, so a resent one does no harm."""
        arrival = self._arriving.get(chunk.sha256)
        if arrival is None and self.missing([chunk.sha256]):
            raise RefusalError("missing_upload", "That file was not offered. Send an Offer first.")
        if arrival and chunk.offset == arrival.offset:
            if arrival.offset + len(chunk.data) > arrival.size:
                raise RefusalError("malformed", "That chunk runs past the size that was offered.")
            try:
                with arrival.partial.open("ab") as file:
                    file.write(chunk.data)
                arrival.digest.update(chunk.data)
                arrival.offset += len(chunk.data)
                self._keep_if_whole(chunk.sha256)
            except OSError:
                self._discard(chunk.sha256)
                raise
        return self.offsets([chunk.sha256])

    def offsets(self, hashes: Collection[str]) -> dict[str, int]:
        return {one: self._arriving[one].offset for one in hashes if one in self._arriving}

    def lay_out(self, files: Mapping[str, str], folder: Path) -> None:
        """Under the names that a model knows them by. A runtime would refuse symbolic links."""
        shutil.rmtree(folder, ignore_errors=True)
        for name, sha256 in files.items():
            (folder / name).parent.mkdir(0o700, parents=True, exist_ok=True)
            try:
                os.link(self._folder / sha256, folder / name)
            except OSError:
                shutil.copyfile(self._folder / sha256, folder / name)

    def _keep_if_whole(self, sha256: str) -> None:
        arrival = self._arriving[sha256]
        if arrival.offset < arrival.size:
            return
        if arrival.digest.hexdigest() != sha256:
            self._discard(sha256)
            raise RefusalError(
                "missing_upload", "An upload does not have the hash that was given. Send it again."
            )
        _sync(arrival.partial)
        arrival.partial.replace(self._folder / sha256)
        _sync(self._folder)
        del self._arriving[sha256]

    def _make_room(self, absent: dict[str, int], keep: Collection[str]) -> None:
        held = {path.stem: path.stat() for path in self._folder.iterdir()}
        sizes = {sha256: status.st_size for sha256, status in held.items()}
        sizes |= {sha256: arrival.size for sha256, arrival in self._arriving.items()} | absent
        to_come = sum(absent.values()) - sum(held[one].st_size for one in absent if one in held)
        over_limit = sum(sizes.values()) - self._limit
        over_disk = to_come + DISK_RESERVE - shutil.disk_usage(self._folder).free
        spare = sorted(
            held.keys() - keep, key=lambda one: max(held[one].st_atime, held[one].st_mtime)
        )
        if over_limit > sum(sizes[one] for one in spare):
            raise RefusalError(
                "full",
                f"The models of unfinished jobs fill the board's {self._limit / MB:,.1f} MB for "
                "uploads. Wait for them, or raise max_uploads_mb in the daemon's config.",
            )
        if over_disk > sum(held[one].st_size for one in spare):
            raise RefusalError(
                "full",
                f"The board's disk is too full for an upload of {to_come / MB:,.1f} MB. "
                f"Free {over_disk / MB:,.1f} MB on it.",
            )
        for sha256 in spare:
            if over_limit <= 0 and over_disk <= 0:
                break
            self._discard(sha256)
            (self._folder / sha256).unlink(missing_ok=True)
            over_limit -= sizes[sha256]
            over_disk -= held[sha256].st_size

    def _discard(self, sha256: str) -> None:
        self._arriving.pop(sha256, None)
        with suppress(OSError):
            self._partial(sha256).unlink()

    def _partial(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.partial"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
