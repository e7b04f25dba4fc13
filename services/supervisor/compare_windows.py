"""The ordinary windows that end a comparison's first pairs, for memory, energy and the check."""

from __future__ import annotations

import itertools
import math
import time

from msgspec.structs import replace

from accelbench import messages as m
from accelbench.comparing import stopping
from accelbench.comparison import Turns
from accelbench.measure import figures, precision

from . import workers
from .assignment import Assignment
from .children import ChildFailedError
from .compare_side import Player, Side
from .onlookers import Onlookers

_WINDOW_S = 0.1
_SENSED_WINDOW_S = 1.0  # So that GPU memory is read within it, and watts are of a steady load.
_ENERGY_SHARE_OF_BUDGET = 0.5
_NO_CHECK = m.Checked(deviation=None, why_not="only the first pair is checked")
_NO_IDLE = m.IdleClosed(idle=None, why_not="a comparison does not measure it")


class Windows:
    def __init__(self, work: Assignment, onlookers: Onlookers, batch: int) -> None:
        self._work, self._onlookers, self._batch = work, onlookers, batch
        self._tickets = itertools.count(1)
        self._chip: str | None = None
        self._no_energy: str | None = None
        self.pairs = stopping.LEAST_PAIRS  # That end with one.
        self.spent_s = 0.0

    async def plan(self, sides: list[Side], budget_s: float) -> None:
        """Energy is measured only if the sensor's windows leave latency enough of the budget."""
        paces = [await self._pace(side) for side in sides]
        if any(pace.problem for pace in paces):
            return
        pair_s = sum(2 * one.guard_s + max(one.min_window_s, _SENSED_WINDOW_S) for one in paces)
        fitting = int(budget_s * _ENERGY_SHARE_OF_BUDGET / pair_s)
        if fitting >= self.pairs:
            self.pairs = min(fitting, stopping.LOOKS[0])
            return
        # With a tenth to spare, since a sensor's period is learnt anew each time.
        needed_s = 10 * math.ceil(0.11 * self.pairs * pair_s / _ENERGY_SHARE_OF_BUDGET)
        self._no_energy = (
            f"windows long enough for the sensor take {pair_s:.0f} s a pair; "
            f"give --budget {needed_s}s"
        )
        self._work.notice(f"Energy is not compared: {self._no_energy}.")

    async def close(self, player: Player) -> None:
        began, side, onlookers = time.monotonic_ns(), player.side, self._onlookers
        pace = await self._pace(side)
        is_sensed = not pace.problem or side.trial.backend.chip != "cpu"
        task = m.Measure(
            ticket=next(self._tickets),
            prepared=side.prepared,
            batch=self._batch,
            warmup=0,
            min_seconds=_SENSED_WINDOW_S if is_sensed else _WINDOW_S,
            min_calls=1,
            guard_s=pace.guard_s,
            min_window_s=pace.min_window_s,
            aggregator=onlookers.data_endpoint,
            rate_hz=None,
        )
        await onlookers.watch(player.pid)
        side.last_window = await player.end_with_window(task)
        await onlookers.watch(None)
        close = m.CloseBatch(
            ticket=task.ticket,
            batch=self._batch,
            pace=pace,
            checked=_NO_CHECK,
            idle=_NO_IDLE,
            monitor_problem=onlookers.monitor_problem(),
            began_ns=began,
        )
        closed = await onlookers.ask_once(close, m.BatchClosed, pace.guard_s + pace.min_window_s)
        player.window = closed.measurement
        self.spent_s += (time.monotonic_ns() - began) / 1e9

    async def checked(self, side: Side, turns: Turns) -> Turns:
        """With the check of its last window. Both sides have ended, which leaves it the memory."""
        window = turns.window
        assert side.last_window and window and window.evidence
        checked = await workers.check_outputs(
            self._work.run_dir,
            side.request.limits,
            side.prepared,
            self._batch,
            side.trial.backend,
            side.last_window,
        )
        reasons = {key: why for key, why in window.null_reasons.items() if key != "check"}
        if checked.deviation is None:
            reasons["check"] = checked.why_not
        evidence = replace(window.evidence, deviation=checked.deviation)
        window = figures.summarise(self._batch, window.windows, evidence, None, reasons)
        return replace(turns, window=window)

    async def agreement(self, baseline: Side, candidate: Side) -> m.Checked:
        """Of the outputs that their last windows saved."""
        for side in (baseline, candidate):
            if side.last_window and (lost := side.last_window.outputs_lost):
                return m.Checked(deviation=None, why_not=lost)
        first, second = (
            side.trial.backend.precision or side.prepared.precision
            for side in (baseline, candidate)
        )
        task = m.CompareOutputs(
            baseline=baseline.prepared,
            candidate=candidate.prepared,
            batch=self._batch,
            precision=precision.narrowest(first, second),
        )
        limits, doing = baseline.request.limits, "comparing the outputs"
        timeout_s = workers.loading_s(limits, baseline.prepared)
        try:
            return await workers.ask_prepare(
                self._work.run_dir, limits, doing, task, m.Checked, timeout_s
            )
        except ChildFailedError as error:
            return m.Checked(deviation=None, why_not=str(error))

    async def _pace(self, side: Side) -> m.Pace:
        if self._chip != (chip := side.trial.backend.chip):  # Other watts may count for it.
            await self._onlookers.begin_model(chip, self._onlookers.power_source)
            self._chip = chip
        return m.Pace(problem=self._no_energy) if self._no_energy else await self._onlookers.pace()
