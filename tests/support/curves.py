"""Power that follows a known curve of the monotonic clock."""

import math
import time

from . import sysfs
from .runs import python_meter


class Curve:
    """Exponential, so that a shift in time is the same error wherever a window falls."""

    def __init__(self, watts, growth):
        self.watts, self.growth, self.origin = watts, growth, time.monotonic()

    def meter(self, behind_s=0.0):
        return python_meter(
            f"{self.watts} * math.exp({self.growth} * (t - {self.origin + behind_s}))"
        )

    def counter(self, sysroot, range_uj):
        """A live RAPL counter, for the length of a `with` block."""
        file = sysfs.rapl_zone(sysroot, range_uj=range_uj)
        return sysfs.live(file, lambda: int(self.joules_until(time.monotonic()) * 1e6) % range_uj)

    def joules_until(self, seconds):
        return self.watts / self.growth * math.exp(self.growth * (seconds - self.origin))

    def joules(self, window, shift_s=0.0):
        start, end = (window[key] / 1e9 + shift_s for key in ("start_ns", "end_ns"))
        return self.joules_until(end) - self.joules_until(start)

    def error(self, batch, shift_s=0.0):
        (window,) = batch["windows"]
        reported = batch["power"]["joules_per_item"] * window["iterations"] * batch["batch"]
        return abs(reported / self.joules(window, shift_s) - 1)
