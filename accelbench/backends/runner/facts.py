"""What a runner has said of itself, a line at a time."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from accelbench.backend_findings import ELSEWHERE, Findings
from accelbench.errors import one_line
from accelbench.measure import precision
from accelbench.report import Placement

_MOST_KEPT = 200  # Of each kind that may be repeated.
_UNTOLD = "the runner does not tell"
_OUT_OF_SIGHT = "the runner is no process of accelbench's own"


@dataclass
class Facts:
    """A later line replaces an earlier one, or adds to a list."""

    protocol: int | None = None
    runtime: str | None = None
    version: str | None = None
    hardware: str | None = None
    precision: str | None = None
    batch: int | None = None
    threads: int | None = None
    on_device: tuple[int, int] | None = None  # Nodes, and the partitions that they are in.
    cpu_operators: Counter[str] = field(default_factory=Counter)
    cpu_nodes: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)

    def hear(self, key: str, rest: str) -> None:
        """Raises `ValueError` for a line that is no fact."""
        text = one_line(rest, 200)
        first, _, others = text.partition(" ")
        if key in ("protocol", "batch", "threads") and whole_number(text):
            setattr(self, key, int(text))
        elif key in ("runtime", "version") and text:
            setattr(self, key, one_line(text, 60))
        elif key == "hardware" and re.fullmatch(r"[\w:.-]{1,40}", text, re.ASCII):
            self.hardware = text.lower()
        elif key == "precision" and precision.is_known(text):
            self.precision = text
        elif key == "placement":  # It begins anew, since each `bind` may tell it.
            self.on_device = whole_number(first), whole_number(others)
            self.cpu_operators, self.cpu_nodes = Counter(), []
        elif key == "cpu_node" and first and self.on_device:
            self.cpu_operators[first] += 1
            if len(self.cpu_nodes) < _MOST_KEPT:
                self.cpu_nodes.append(f"{others} ({first})" if others else first)
        elif key == "setting" and first:
            if first in self.settings or len(self.settings) < _MOST_KEPT:
                self.settings[first] = others
        elif key == "fallback" and text:
            if text not in self.fallbacks and len(self.fallbacks) < _MOST_KEPT:
                self.fallbacks.append(text)
        else:
            raise ValueError(key)

    def findings(self, *, is_in_sight: bool) -> Findings:
        unknown = dict.fromkeys(("operators", "fusions"), _UNTOLD)
        if not is_in_sight or self.hardware == ELSEWHERE:
            unknown["memory"] = _OUT_OF_SIGHT
        placement = None
        if self.on_device:
            placement = Placement(
                device_nodes=self.on_device[0],
                partitions=self.on_device[1],
                cpu_operators=dict(self.cpu_operators),
                cpu_nodes=list(self.cpu_nodes),
            )
        else:
            unknown["placement"] = _UNTOLD
        return Findings(
            settings=dict(self.settings),
            computed_in=self.precision,
            hardware=self.hardware,
            threads=self.threads,
            placement=placement,
            fallbacks=list(self.fallbacks),
            unknown=unknown,
        )


def whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(text)
    return int(text)
