"""What a paced measurement's evidence gives, and whether that evidence agrees with itself."""

from __future__ import annotations

from accelbench.measure.histogram import is_sound, latency_ms, lower_edge_ns
from accelbench.report import Histogram, Lateness, Paced


def period_ns(rate_hz: float) -> int:
    return round(1e9 / rate_hz)


def paced_figures(lateness: Lateness) -> Paced:
    return Paced(
        rate_hz=lateness.rate_hz,
        latency_ms=latency_ms(lateness.histogram),
        missed_deadlines=lateness.missed,
        missed_percent=100 * lateness.missed / sum(lateness.histogram.counts),
    )


def agrees(lateness: Lateness, service: Histogram) -> bool:
    """The same calls, none done sooner than it took, and as many misses as the buckets allow."""
    histogram, deadline_ns = lateness.histogram, period_ns(lateness.rate_hz)
    if not is_sound(histogram):
        return False
    pairs = list(zip(histogram.buckets, histogram.counts, strict=True))
    surely, possibly = (
        sum(count for bucket, count in pairs if lower_edge_ns(bucket + edge) > deadline_ns)
        for edge in (-1e-6, histogram.width + 1e-6)
    )
    return (
        sum(histogram.counts) == sum(service.counts)
        and histogram.total_ns >= service.total_ns
        and surely <= lateness.missed <= possibly
    )
