"""Pairs of fresh processes that take turns on the same cores."""

from __future__ import annotations

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack

from accelbench.comparison import Pair
from accelbench.host import cpus, pinning

from .assignment import Assignment
from .compare_side import Player, Side, SideFailedError, started

Finish = Callable[[Player], Awaitable[None]]

_SLICE_S = 0.025
# The other side has had the caches, so a turn begins with untimed calls, unless both sides' calls
# are so long that it hardly matters.
_LEAD_IN_S, _NO_LEAD_IN_OVER_S = 0.002, 0.5
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 100


class Match:
    def __init__(self, work: Assignment, baseline: Side, candidate: Side, batch: int) -> None:
        self._work, self._sides, self._batch = work, (baseline, candidate), batch
        # Until both sides have been loaded, and so have a known pace.
        self._rounds, self._lead_in_s, self._is_settled = _LEAST_ROUNDS, _LEAD_IN_S, False
        self._start_up_s = 0.0  # Of one process.
        self._have_shared = False
        self.cpus = _common_cpus(self._sides)
        self.slice_s = _SLICE_S
        self.why_apart: str | None = None

    async def pair(self, finish: Finish = Player.end) -> Pair:
        """`finish` ends each process once the turns are over. Raises `SideFailedError`."""
        order, why_apart = random.sample(self._sides, 2), self.why_apart
        if why_apart is None:
            try:
                return self._as_pair(await self._play(order, finish), together=True)
            except SideFailedError as error:
                # A chip or a port that only one may hold fails by the first round, in any way.
                if self._have_shared and error.kind != "oom":
                    raise
                why_apart = str(error)
        players = [player for side in order for player in await self._play([side], finish)]
        self._settle_slices()
        if self.why_apart is None:
            self.why_apart = why_apart
            self._work.notice("The two cannot be loaded together, so whole processes take turns.")
        return self._as_pair(players, together=False)

    async def _play(self, sides: Sequence[Side], finish: Finish) -> list[Player]:
        began = time.monotonic()
        async with AsyncExitStack() as stack:
            players = [await stack.enter_async_context(started(self._work, one)) for one in sides]
            for player in players:
                await player.load(self._batch, self.cpus)
            self._start_up_s = (time.monotonic() - began) / len(sides)
            if are_together := len(sides) > 1:
                self._settle_slices()
            for _ in range(self._rounds):
                for player in random.sample(players, len(players)):
                    await player.take_turn(self.slice_s, self._lead_in_s)
                self._have_shared |= are_together
            for player in players:
                await finish(player)
        return players

    def _settle_slices(self) -> None:
        """A pair spends about as long in its slices as it took to start."""
        if self._is_settled:
            return
        self._is_settled = True
        quickest_s, slowest_s = sorted(side.call_s for side in self._sides)
        self._lead_in_s = _LEAD_IN_S if quickest_s < _NO_LEAD_IN_OVER_S else 0.0
        self.slice_s = max(_SLICE_S, slowest_s)
        rounds = round(self._start_up_s / (self.slice_s + slowest_s))
        self._rounds = min(max(rounds, _LEAST_ROUNDS), _MOST_ROUNDS)

    def _as_pair(self, players: Sequence[Player], *, together: bool) -> Pair:
        baseline, candidate = sorted(players, key=lambda one: one.side is self._sides[1])
        return Pair(baseline=baseline.turns(), candidate=candidate.turns(), together=together)


def _common_cpus(sides: Sequence[Side]) -> list[int] | None:
    if not pinning.can_pin():
        return None
    allowed, backends = cpus.allowed_cpus(), [side.trial.backend for side in sides]
    if any(one.chip != "cpu" for one in backends):  # A driver has threads of its own.
        return sorted(allowed)
    return pinning.best(max(one.threads * one.streams for one in backends), allowed)
