"""Hash a model's files, and tell how far a long job has come."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

OnProgress = Callable[[str, float], None]  # What is being done, and the share of it that is done.

_BLOCK = 2**20


class Tally:
    def __init__(self, doing: str, total_bytes: int, on_progress: OnProgress) -> None:
        self._doing, self._total, self._on_progress = doing, max(1, total_bytes), on_progress
        self._done = 0

    def digest(self, pieces: Iterable[bytes]) -> str:
        digest = hashlib.sha256()
        for piece in pieces:
            digest.update(piece)
            self._done += len(piece)
            self._on_progress(self._doing, min(1.0, self._done / self._total))
        return digest.hexdigest()


def joint_hash(digests: Sequence[str]) -> str:
    """A lone file's SHA-256, or for several, that of their digests, one a line."""
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(f"{digest}\n" for digest in digests).encode()).hexdigest()


def files_hash(paths: Sequence[Path], tally: Tally | None = None) -> str:
    tally = tally or Tally("", 0, lambda *_: None)
    return joint_hash([tally.digest(_blocks(path)) for path in paths])


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            yield block
