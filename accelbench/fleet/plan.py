"""A plan's boards and pools (docs/fleet.md). `matrix.py` reads its work."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from accelbench import config, endpoints
from accelbench.client import address
from accelbench.client.address import Address
from accelbench.errors import one_line, suggest
from accelbench.fleet import plan_file
from accelbench.fleet.plan_file import Value

MOST_BOARDS = 5000
PATIENCE_S = 120.0  # Long enough for a board to reboot.

_KEYS = ("boards", "pools", "defaults", "work", "patience_seconds", "plugins")
_NAME = re.compile(r"\w[\w.-]{0,62}")  # As `bench pair` has them.
_LONGEST_NAME_BYTES = 100  # It is part of a file's name.


class _Patience(config.Section, frozen=True):
    patience_seconds: config.Seconds


class Board(NamedTuple):
    name: str
    remote: str  # As --remote takes it.
    pool: str | None = None


class Plan(NamedTuple):
    path: Path
    boards: dict[str, Board]
    pools: dict[str, list[str]]
    patience_s: float
    plugins: list[str]
    defaults: Value | None
    work: list[Value]
    named_at: dict[str, Value]  # Each board and pool, by its name in lower case.

    def find(self, name: Value) -> str:
        """A board's or a pool's name, as it was first written."""
        if (found := self.named_at.get(name.text().lower())) is None:
            hint = suggest(name.text(), list(self.pools) + list(self.boards)[:20])
            name.refuse(f"the plan has no board or pool {one_line(name.text(), 60)!r}. {hint}")
        return str(found.value)

    def members(self, target: str) -> list[str]:
        return self.pools.get(target) or [target]

    def boards_for(self, targets: Iterable[str]) -> list[str]:
        return list(
            dict.fromkeys(name for one in dict.fromkeys(targets) for name in self.members(one))
        )

    def addresses(self, names: Iterable[str]) -> dict[str, Address]:
        """By this machine's pairings. Two names of one daemon would pass for two boards."""
        found: dict[str, Address] = {}
        by_endpoint: dict[str, str] = {}
        paired = address.Paired()
        for name in names:
            written = self.named_at[name.lower()]
            with written.blamed():
                found[name] = paired.find(self.boards[name].remote)
            if (other := by_endpoint.setdefault(found[name].endpoint, name)) != name:
                written.refuse(f"{name} and {other} are the same board. Remove one.")
        return found


def read(path: Path) -> Plan:
    top = plan_file.load(path)
    keys = top.keys(_KEYS)
    if "boards" not in keys:
        top.refuse('the plan has no boards. Begin it with: boards = ["pi-1", "pi-2"]')
    named_at: dict[str, Value] = {}
    plan = Plan(
        path=path,
        boards=_boards(keys["boards"], named_at),
        pools={},
        patience_s=_patience(keys["patience_seconds"])
        if "patience_seconds" in keys
        else PATIENCE_S,
        plugins=[one.text().lower() for one in keys["plugins"].names()]
        if "plugins" in keys
        else [],
        defaults=keys.get("defaults"),
        work=keys["work"].items() if "work" in keys else [],
        named_at=named_at,
    )
    for name, members in keys["pools"].entries().items() if "pools" in keys else ():
        _add_pool(plan, members._replace(value=name), members)
    return plan


def _boards(given: Value, named_at: dict[str, Value]) -> dict[str, Board]:
    if isinstance(given.value, dict):
        pairs = [(one._replace(value=name), one) for name, one in given.entries().items()]
    else:
        pairs = [(one, one) for one in given.names()]
    if not 0 < len(pairs) <= MOST_BOARDS:
        given.refuse(
            f"a plan takes 1 to {MOST_BOARDS:,} boards, not {len(pairs):,}. Mend the list."
        )
    boards: dict[str, Board] = {}
    by_remote: dict[str, str] = {}
    for written, where in pairs:
        name = _new_name(written, named_at)
        if not isinstance(where.value, str):
            where.refuse(f'{name} needs a paired name or an endpoint, like {name} = "tcp://HOST".')
        remote = where.text()
        with where.blamed():
            remote = endpoints.tidy(remote) if "://" in remote else remote.lower()
        if (other := by_remote.setdefault(remote, name)) != name:
            where.refuse(f"{name} and {other} are the same board. Remove one.")
        boards[name] = Board(name, remote)
    return boards


def _add_pool(plan: Plan, written: Value, members: Value) -> None:
    pool = _new_name(written, plan.named_at)
    plan.pools[pool] = []
    for member in members.names():
        if (board := plan.boards.get(plan.find(member))) is None:
            member.refuse(f"{member.text()} is a pool, and a pool holds boards. Name those.")
        if board.pool:
            member.refuse(f"{board.name} is in the pool {board.pool} already. Name it once.")
        plan.boards[board.name] = board._replace(pool=pool)
        plan.pools[pool].append(board.name)


def _new_name(written: Value, named_at: dict[str, Value]) -> str:
    name = written.text()
    if "://" in name:
        written.refuse(
            f'an endpoint needs a name. Under [boards], write NAME = "{one_line(name, 80)}".'
        )
    if not _NAME.fullmatch(name) or len(name.encode()) > _LONGEST_NAME_BYTES:
        written.refuse(
            f"{one_line(name, 60)!r} cannot be a name. Use up to 63 letters, digits and -."
        )
    if name.lower() in named_at:
        written.refuse(f"the name {name} is taken by another board or pool. Use each once.")
    named_at[name.lower()] = written._replace(value=name)
    return name


def _patience(given: Value) -> float:
    with given.blamed():
        return config.validate({"patience_seconds": given.value}, _Patience).patience_seconds
