"""The array that a window's clock readings go into, and the histogram made from it."""

from __future__ import annotations

import mmap
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from accelbench.measure.histogram import LOG_RATIO
from accelbench.report import Histogram

CHUNK = 16_384  # Keeps NumPy's temporaries small beside the model's own memory.


class Stamps:
    """Pages of its own, all touched beforehand: no fault in a window, and an exact size."""

    def __init__(self, calls: int) -> None:
        self.size_bytes = -(-(calls + 1) * 8 // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = mmap.mmap(-1, self.size_bytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.view = memoryview(pages).cast("q")
        np.asarray(self.view).fill(0)


class HistogramBuilder:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._min_ns, self._max_ns, self._total_ns = 2**63, 0, 0

    def add(self, stamps: memoryview) -> None:
        """Count the gaps between successive stamps."""
        values = np.asarray(stamps)
        for start in range(0, len(values) - 1, CHUNK):
            self.add_latencies(np.diff(values[start : start + CHUNK + 1]))

    def add_latencies(self, latencies: NDArray[np.int64]) -> None:
        self._total_ns += int(latencies.sum())
        # A coarse clock can give the same stamp twice, and zero has no logarithm.
        latencies = np.maximum(latencies, 1)
        buckets, counts = np.unique(np.log(latencies) // LOG_RATIO, return_counts=True)
        self._counts.update(dict(zip(map(int, buckets), map(int, counts), strict=True)))
        self._min_ns = min(self._min_ns, int(latencies.min()))
        self._max_ns = max(self._max_ns, int(latencies.max()))

    def build(self) -> Histogram:
        buckets = sorted(self._counts)
        return Histogram(
            buckets=buckets,
            counts=[self._counts[bucket] for bucket in buckets],
            min_ns=self._min_ns,
            max_ns=self._max_ns,
            total_ns=self._total_ns,
        )
