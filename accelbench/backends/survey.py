"""Which backends can be used here. Each is asked in a child, in the interpreter that it runs in."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from accelbench import lifetime
from accelbench.availability import BackendState
from accelbench.backends import interpreters, registry, vendors
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice
from accelbench.tools import Tool

_PATIENCE_S = 40.0
# A machine has one of these at most, so they share a child, which takes a board a second to start.
_SELDOM_HERE = ("runner", *vendors.KINDS)
_BARE = BackendChoice(name="", device="", options={}, threads=1)

_Devices = dict[str, list[str]]  # By backend.


def states(
    configured: Mapping[str, str], runners: Mapping[str, dict[str, str]], working_dir: str
) -> list[BackendState]:
    """For each backend and interpreter, the devices that work, or why the first does not.

    `runners` has the options of each runner that is to be started, by its name.
    """
    groups: dict[tuple[str, str | None, str | None], _Devices] = {}
    found = []
    for name in (*registry.KINDS, *registry.plugins()):
        try:
            for device in registry.KINDS[name].devices if name in registry.KINDS else [""]:
                choice = replace(_BARE, name=name, device=device)
                python = interpreters.settled(choice, configured).python
                if name == "runner" and runners:
                    groups |= {(name, python, one): {name: [device]} for one in runners}
                    continue
                child = groups.setdefault(("" if name in _SELDOM_HERE else name, python, None), {})
                child.setdefault(name, []).append(device)
        except InputError as error:
            found.append(BackendState(name=name, devices=(), reason=f"{name}: {error}"))

    def ask(key: tuple[str, str | None, str | None]) -> list[BackendState]:
        _, python, runner = key
        options = {} if runner is None else runners[runner]
        settings = replace(_BARE, options=options, python=python, working_dir=working_dir)
        return [replace(state, runner=runner) for state in _ask(groups[key], settings)]

    with ThreadPoolExecutor(2) as pool:
        return [*chain.from_iterable(pool.map(ask, groups)), *found]


def not_run_on_hardware() -> list[str]:
    return [
        f"{name}:{label}"
        for name, kind in registry.KINDS.items()
        for label, device in kind.devices.items()
        if not device.run_on_hardware
    ]


def _ask(asked: _Devices, settings: BackendChoice) -> list[BackendState]:
    python = settings.python
    with tempfile.TemporaryDirectory(prefix=lifetime.RUN_DIR_PREFIX) as folder:
        question, answer = Path(folder) / "question.json", Path(folder) / "answer.json"
        question.write_bytes(msgspec.json.encode((asked, settings)))
        command = lifetime.module_command(__name__, str(answer), str(question), python=python)
        tool = Tool(command, Path(folder) / "log", lifetime.service_environment(python))
        try:
            tool.wait(_PATIENCE_S)
            found = msgspec.json.decode(answer.read_bytes(), type=list[BackendState])
            return [replace(state, python=python) for state in found]
        except (OSError, subprocess.TimeoutExpired):
            cause = tool.last_words() or "it gave no answer"
    if len(asked) > 1:  # Only the one at fault is to be blamed.
        return [state for name in asked for state in _ask({name: asked[name]}, settings)]
    ((name, devices),) = asked.items()
    reason = f"{python or sys.executable} cannot run {name}: {cause}"
    known = tuple(filter(None, devices))
    return [BackendState(name=name, devices=known, reason=reason, python=python)]


def _look(name: str, devices: list[str], settings: BackendChoice) -> BackendState:
    working, reasons, version = [], [], None
    choice = replace(settings, name=name, device=devices[0])
    try:
        known = registry.backend_class(choice).kind.devices
    except InputError as error:
        return BackendState(name=name, devices=tuple(filter(None, devices)), reason=str(error))
    devices = devices if devices[0] else list(known)
    for device in devices:
        try:
            version = registry.open_backend(replace(choice, device=device)).identify().version
            working.append(device)
        except Exception as error:
            reasons.append(one_line(str(error), 600))
    reason = None if working else reasons[0]
    return BackendState(
        name=name, devices=tuple(working or devices), version=version, reason=reason
    )


if __name__ == "__main__":
    wanted, given = msgspec.json.decode(
        Path(sys.argv[2]).read_bytes(), type=tuple[_Devices, BackendChoice]
    )
    looks = [_look(name, devices, given) for name, devices in wanted.items()]
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(looks))
