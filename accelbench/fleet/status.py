"""What each board says of itself. Asking takes nothing from a measurement."""

from __future__ import annotations

from collections.abc import Sequence

import anyio

from accelbench import protocol as p
from accelbench.client import address
from accelbench.client.connection import DaemonError
from accelbench.client.session import FIRST_CONTACT_S, Session, connected
from accelbench.errors import InputError
from accelbench.fleet.descriptors import allow_connections
from accelbench.fleet.plan import Board
from accelbench.report import NullReasons, Record

_AT_ONCE, _FILES_EACH = 150, 5
_ASKED = ("version", "device_name", "job", "queued", "temperature_c")


class BoardStatus(Record, frozen=True, kw_only=True):
    board: str
    pool: str | None
    reachable: bool
    version: str | None = None
    device_name: str | None = None
    job: p.JobInfo | None = None  # The one that is running.
    queued: int | None = None
    temperature_c: float | None = None
    null_reasons: NullReasons


async def survey(boards: Sequence[Board]) -> list[BoardStatus]:
    allow_connections(min(len(boards), _AT_ONCE), _FILES_EACH)
    found: dict[str, BoardStatus] = {}
    paired, turn = address.Paired(), anyio.Semaphore(_AT_ONCE)

    async def ask(board: Board) -> None:
        try:
            async with turn, connected(paired.find(board.remote), FIRST_CONTACT_S) as session:
                vitals = await _vitals(session)
        except InputError as error:
            reasons, told = dict.fromkeys(_ASKED, str(error)), {}
        else:
            reasons, told = vitals.null_reasons, {key: getattr(vitals, key) for key in _ASKED}
        found[board.name] = BoardStatus(
            board=board.name, pool=board.pool, reachable=bool(told), null_reasons=reasons, **told
        )

    async with anyio.create_task_group() as group:
        for board in boards:
            group.start_soon(ask, board)
    return [found[board.name] for board in boards]


async def _vitals(session: Session) -> p.Vitals:
    welcome = await session.greet()
    try:
        return await session.call(p.AskVitals(), p.Vitals)
    except DaemonError as error:
        if error.code != "malformed":  # Which is how an earlier release refuses a new request.
            raise
    jobs = (await session.call(p.ListJobs(), p.Jobs)).jobs
    return p.Vitals(
        version=welcome.version,
        device_name=welcome.device_name,
        job=next((job for job in jobs if job.state == "running"), None),
        queued=sum(job.state == "queued" for job in jobs),
        temperature_c=None,
        null_reasons={"temperature_c": "its daemon is too old to tell; upgrade accelbench there"},
    )
