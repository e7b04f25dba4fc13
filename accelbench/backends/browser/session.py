"""A model loaded in a page."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from accelbench.backend_findings import Findings
from accelbench.backends.base import CannotRunError, SelfTimedSession, Stamped, Stretch
from accelbench.backends.browser import wire
from accelbench.backends.browser.page import Page, nanoseconds
from accelbench.measure.feeds import Tensors

_MOST_OUTPUT_BYTES = 2**32  # All that WebAssembly can address.
_MOST_PROFILE_BYTES = 2**28
_MOST_TICKS = 2**23  # Two days of them.


class PageSession(SelfTimedSession):
    def __init__(self, page: Page, findings: Findings, load_ms: float) -> None:
        self._page, self._findings = page, findings
        self.load_ns = _at_least_1_ns(load_ms)

    def bind(self, feed: Tensors) -> Callable[[], object]:
        tensors, blobs = wire.encode(feed)
        self._page.ask("bind", bool, blobs, tensors=tensors)
        return self._call

    def time(self, stretch: Stretch) -> Stamped:
        most_bytes = 8 * (2 * stretch.most_calls + _MOST_TICKS)
        asked = dataclasses.asdict(stretch)
        stayed_in_view, blobs = self._page.ask("time", bool, most_bytes=most_bytes, stretch=asked)
        if not stayed_in_view:
            raise CannotRunError(
                "the tab was hidden, and a browser slows a hidden tab down; keep it in view",
                "crash",
            )
        try:
            began, ended, gaps = (np.frombuffer(blob, np.float64) for blob in blobs)
        except ValueError as error:
            raise wire.malformed(str(error)) from None
        return Stamped(
            began_ns=self._page.on_our_clock(began),
            ended_ns=self._page.on_our_clock(ended),
            timer_gaps_ns=nanoseconds(gaps),
        )

    def outputs(self) -> Tensors:
        asked = self._page.ask("outputs", list[wire.Tensor], most_bytes=_MOST_OUTPUT_BYTES)
        return wire.decode(*asked)

    def profile(self) -> bytes:
        """Of the calls so far, if it was loaded for that."""
        return b"".join(self._page.ask("profile", bool, most_bytes=_MOST_PROFILE_BYTES)[1])

    def findings(self) -> Findings:
        return self._findings

    def close(self) -> None:
        self._page.close()

    def _call(self) -> None:
        took_ms, _ = self._page.ask("call", float)
        self.first_call_ns = self.first_call_ns or _at_least_1_ns(took_ms)


def _at_least_1_ns(milliseconds: float) -> int:
    """A coarse clock can read 0, which would pass for no figure."""
    return max(1, round(milliseconds * 1e6))
