"""Compare freshly generated files with the shipped ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import ITEM_COUNT, Tensors


def differing_files(fresh: Path, shipped: Path, models: Sequence[str]) -> list[Path]:
    """The generated files, relative to either folder, that differ or that only one of them has."""
    names = {
        path.relative_to(root)
        for root in (fresh, shipped)
        for model in models
        for path in root.glob(f"data/{model}.*")
    }
    names.add(Path("catalogue.json"))
    return [name for name in sorted(names) if not _same(fresh / name, shipped / name)]


def _same(fresh: Path, shipped: Path) -> bool:
    if not (fresh.is_file() and shipped.is_file()):
        return False
    if fresh.suffix != ".npz":
        return fresh.read_bytes() == shipped.read_bytes()
    # The last bits of an output depend on the CPU that computed it.
    order = range(ITEM_COUNT)
    return worst_deviation([_read(fresh)], [_read(shipped)], [order], "fp32").passed


def _read(path: Path) -> Tensors:
    with np.load(path) as archive:
        return dict(archive)
