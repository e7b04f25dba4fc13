"""An input or output as a model declares it, before any free size is settled."""

from __future__ import annotations

from accelbench.report import Record

Dimension = int | str  # A size, or the name of a free one: "?" if it has none.


class Declared(Record, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: list[Dimension] | None  # None if even the rank is free.
