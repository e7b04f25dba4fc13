"""Stay with a running plan: show its progress, and act on Ctrl-C."""

from __future__ import annotations

import signal
from typing import NamedTuple

import anyio

from accelbench.cli.fleet_progress import FleetProgress
from accelbench.cli.stopping import Stop
from accelbench.fleet import cluster
from accelbench.fleet.coordinator import Coordinator, RunStoppedError
from accelbench.fleet.driver import Run
from accelbench.fleet.folder import Folder
from accelbench.fleet.outcome import Tally
from accelbench.fleet.plan import Plan
from accelbench.racing import first_of

_TICK_S = 0.25
_GO_ON = "The boards finish the jobs that they have, and the next run collects those."


class Ending(NamedTuple):
    stopped: str | None = None  # Why some jobs were not seen through.
    by_signal: bool = False


def attend(plan: Plan, tally: Tally, folder: Folder, run_id: str, scheduler: str | None) -> Ending:
    # A board may still hold a job whose report came from another.
    left_on = [name for name in plan.boards if folder.claims(name)]
    if not (tally.missing or left_on):
        return Ending()
    run = Run(
        id=run_id,
        folder=str(folder.path.absolute()),
        patience_s=plan.patience_s,
        command=["bench", "fleet", plan.path.name],
    )
    stop, shown = Stop(), FleetProgress(tally)

    async def work() -> Ending:
        async with cluster.started(scheduler, run, folder) as running:
            coordinator = Coordinator(plan, tally.missing, left_on, run, running, shown)
            await coordinator.seat_all()
            shown.begin(len(running.seats))
            ending, cancel = Ending(), True
            try:
                await first_of(
                    coordinator.run, lambda: _signalled(stop), lambda: shown.bar(coordinator)
                )
            except RunStoppedError as error:
                ending, cancel = Ending(f"the run stopped, since {error}"), False
                shown.notice(f"Stopping, since {error}. {_GO_ON}")
            if stop.signal:
                ending, cancel = (
                    Ending("the run was interrupted", True),
                    stop.signal == signal.SIGINT,
                )
                shown.notice(
                    "Cancelling the boards' jobs. Ctrl-C again leaves them." if cancel else _GO_ON
                )
                stop.signal = None
            await first_of(lambda: coordinator.dismiss_all(cancel=cancel), lambda: _signalled(stop))
            return ending

    return anyio.run(work)


async def _signalled(stop: Stop) -> None:
    while stop.signal is None:
        await anyio.sleep(_TICK_S)
