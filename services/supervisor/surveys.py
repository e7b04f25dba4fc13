"""What `bench env` is told. The sensors and the meter are never taken from a measurement."""

from __future__ import annotations

import time

import anyio.to_thread
import msgspec
from msgspec.structs import replace

from accelbench import environment, resolve
from accelbench import messages as m
from accelbench.environment import Environment

from .children import ChildFailedError, running
from .jobs import Jobs
from .machine import Machine
from .memory_guard import MemoryGuard
from .refusal import RefusalError
from .setting import Setting

_SURVEY_S = 60.0


class Surveys:
    def __init__(self, setting: Setting, jobs: Jobs, machine: Machine) -> None:
        self._setting, self._jobs, self._machine = setting, jobs, machine
        self._latest: dict[str | None, tuple[float, Environment]] = {}  # By meter.

    async def environment(self, meter: str | None) -> Environment:
        site = self._setting.site
        task = m.Survey(
            power=resolve.power_for(site, meter),
            device_name=site.device_name,
            interpreters=site.interpreters,
        )
        if found := await self._look(task):
            self._latest[meter] = time.monotonic(), found
        else:
            found = await self._recall(meter)
        return replace(found, meters=list(site.meters))

    async def _look(self, task: m.Survey) -> Environment | None:
        """None if the machine is busy."""
        if self._jobs.unfinished():
            return None
        try:
            async with self._machine.if_free() as is_ours:
                if not is_ours:
                    return None
                with self._setting.scratch() as run_dir:
                    async with running("prepare", run_dir, MemoryGuard(None)) as child:
                        surveyed = await child.ask(task, m.Surveyed, _SURVEY_S)
        except ChildFailedError as error:
            raise RefusalError("error", f"The sensors could not be read: {error}.") from None
        return msgspec.json.decode(surveyed.json, type=Environment)

    async def _recall(self, meter: str | None) -> Environment:
        if meter not in self._latest:
            seen = await anyio.to_thread.run_sync(
                environment.glance, self._setting.site.device_name
            )
            note = "The machine is busy, so its backends and sensors were left alone."
            return replace(seen, note=note)
        taken_at, found = self._latest[meter]
        age_s = time.monotonic() - taken_at
        return replace(found, note=f"The machine is busy; these readings are {age_s:,.0f} s old.")
