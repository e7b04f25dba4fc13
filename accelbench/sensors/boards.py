"""Which of the boards in boards.toml this is."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import field

from accelbench.errors import one_line
from accelbench.host.files import read_optional
from accelbench.report import Scope

DEVICE_TREE = "sys/firmware/devicetree/base"


class Board(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    model: str
    total: list[str] = field(default_factory=list)
    scope: Scope | None = None
    known_by: list[str] | None = None
    contains: dict[str, list[str]] = field(default_factory=dict)
    only_for: str | None = None
    under_voltage_alarm: str | None = None


@functools.cache
def known() -> list[Board]:
    file = resources.files("accelbench.sensors").joinpath("boards.toml")
    return msgspec.toml.decode(file.read_bytes(), type=dict[str, list[Board]])["board"]


def model(root: Path) -> str:
    return one_line(read_optional(root / DEVICE_TREE / "model"))


def by_name(root: Path) -> Board | None:
    return next(iter(_named(root)), None)


def identify(root: Path, rails: Collection[str]) -> Board | None:
    """A maker's own carrier has its own name, so the rails alone may tell."""
    named = _named(root)
    railed = [one for one in known() if one.total and set(one.known_by or one.total) <= set(rails)]
    whole = (one for one in (*named, *railed) if one.total and set(one.total) <= set(rails))
    return next(whole, None) or next(iter((*named, *railed)), None)


def _named(root: Path) -> list[Board]:
    names = [model(root), *read_optional(root / DEVICE_TREE / "compatible").split("\0")]
    if not any(names):
        return []
    return [one for one in known() if any(re.search(one.model, name) for name in names)]
