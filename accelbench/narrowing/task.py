"""What the converting child is asked to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from accelbench.measure import scratch
from accelbench.measure.feeds import Tensors
from accelbench.report import Record


class Task(Record, frozen=True, kw_only=True):
    precision: str
    options: dict[str, str]
    source: str
    target: str
    folder: str
    item_count: int

    @property
    def refusal_path(self) -> Path:
        return Path(self.folder, "refusal.json")

    def item_path(self, index: int) -> Path:
        return Path(self.folder, f"item-{index}")

    def put_items(self, items: Sequence[Tensors]) -> None:
        for index, item in enumerate(items):
            scratch.save(self.item_path(index), item)

    def take_items(self) -> Iterator[Tensors]:
        """Each file goes once it is read, which shows the parent how far the child has come."""
        for path in map(self.item_path, range(self.item_count)):
            yield scratch.load(path)
            path.unlink()
