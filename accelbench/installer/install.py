"""Installing the service. `prepare` makes every refusal, and only `install` changes anything."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from accelbench import config
from accelbench.endpoints import tidy
from accelbench.errors import InputError
from accelbench.installer import listening, unit
from accelbench.installer.installation import REMEDY, Installation
from accelbench.installer.system import System, run
from accelbench.keys import Keyring

USER = "accelbench"
UNIT_FILE = Path("/etc/systemd/system", unit.NAME)
RULES_FILE = Path("/etc/udev/rules.d/70-accelbench-rapl.rules")


class Plan(NamedTuple):
    unit_text: str
    keys: Sequence[bytes]
    endpoints: list[str]  # All of them, the config's too.
    seccomp: bool


@contextmanager
def keyring(system: System) -> Iterator[Keyring]:
    home = system.path(unit.HOME)
    if system.running or not home.is_dir():
        yield Keyring(home / "state")
        return
    # The keyring acts as the service's user, to whom the way to a staging folder may be closed.
    before = Path.cwd()
    os.chdir(home)
    try:
        yield Keyring(Path("state"))
    finally:
        os.chdir(before)


def render(system: System, installation: Installation, listen: Sequence[str]) -> str:
    """The unit alone. It reads nothing that only root may read."""
    return _unit_text(system, installation, _endpoints(system, listen, (), pairing=False))


def prepare(
    system: System, installation: Installation, listen: Sequence[str], keys: Sequence[bytes]
) -> Plan:
    _require_means(system)
    configured = _configured_endpoints(system)
    endpoints = _endpoints(system, listen, configured, pairing=bool(keys))
    everywhere = list(dict.fromkeys([unit.LOCAL_ENDPOINT, *endpoints, *configured]))
    if (remote := listening.tcp(everywhere)) and not keys and not _has_keys(system):
        raise InputError(
            f"Listening on {remote[0]} needs an allowed key. "
            "Run `bench keygen` on the laptop, and give its key to --allow."
        )
    text = _unit_text(system, installation, endpoints)
    ids = system.user_id(USER), system.group_id(USER)
    if system.running and (obstacle := installation.obstacle_when_tried(*ids)):
        raise InputError(f"{obstacle} {REMEDY}")
    return Plan(text, keys, everywhere, unit.seccomp_is_free(system.root))


def install(system: System, plan: Plan) -> None:
    """Each step may be repeated, so an install that was cut short is mended by another."""
    user, group = _account(system)
    _make_home(system, user, group)
    with keyring(system) as keys:
        for key in plan.keys:
            keys.allow(key)
    if not system.path(unit.CONFIG).exists():
        # Not for all to read: a meter's command may hold a password.
        example = resources.files("accelbench.configs").joinpath(unit.CONFIG.name).read_text()
        system.write(unit.CONFIG, example, 0o640, group)
    if not system.is_masked(RULES_FILE):
        system.write(RULES_FILE, unit.shipped(RULES_FILE.name))
        if system.running:
            open_rapl(system.root, group)
    system.write(UNIT_FILE, plan.unit_text)
    system.enable(unit.NAME)
    if system.running:
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", unit.NAME, remedy="See `journalctl -e -u accelbench`.")


def open_rapl(root: Path, group: int) -> None:
    """Do now what the udev rule does whenever the driver loads."""
    for counter in root.glob("sys/class/powercap/intel-rapl:*/energy_uj"):
        try:
            os.chown(counter, -1, group)
            counter.chmod(stat.S_IMODE(counter.stat().st_mode) | stat.S_IRGRP)
        except OSError:  # A container's /sys is read-only. Reports then say why there is no power.
            continue


def _require_means(system: System) -> None:
    if system.running and os.geteuid() != 0:
        raise InputError("Installing the service needs root. Run the same command with sudo.")
    if system.running and not (system.root / "run/systemd/system").is_dir():
        raise InputError(
            "This machine is not running systemd. Have its own service manager run `bench serve`."
        )
    for program in ("systemctl", "systemd-sysusers"):
        if not shutil.which(program):
            raise InputError(f"{program} is not on the PATH. Install systemd, which has it.")
    if system.is_masked(UNIT_FILE):
        raise InputError("The service is masked. Run `sudo systemctl unmask accelbench` first.")
    for path in (unit.CONFIG, unit.HOME, RULES_FILE):
        system.path(path)


def _has_keys(system: System) -> bool:
    with keyring(system) as keys:
        return bool(keys.allowed())


def _endpoints(
    system: System, listen: Sequence[str], configured: Sequence[str], *, pairing: bool
) -> list[str]:
    file = system.path(UNIT_FILE)
    kept = file.is_file() and not listen
    installed = unit.endpoints_in(file.read_text(errors="replace")) if kept else []
    return listening.choose(listen, installed, configured, pairing=pairing)


def _configured_endpoints(system: System) -> list[str]:
    """Loading it also finds a bad config while the old daemon still runs."""
    file = system.path(unit.CONFIG)
    return list(map(tidy, config.load(file).daemon.listen)) if file.exists() else []


def _unit_text(system: System, installation: Installation, endpoints: Sequence[str]) -> str:
    # systemd does not start a unit that names a missing group.
    groups = [name for name in unit.DEVICE_GROUPS if system.group_id(name) is not None]
    return unit.render(installation, endpoints, groups, seccomp=unit.seccomp_is_free(system.root))


def _account(system: System) -> tuple[int, int]:
    """The ids that own the service's files; -1 where they cannot be given away."""
    if None in (system.user_id(USER), system.group_id(USER)):
        system.make_folder(system.path(Path("/etc")))
        system.add_users(unit.shipped("sysusers.conf"))
    user, group = system.user_id(USER), system.group_id(USER)
    if user is None or group is None:
        raise InputError(f"systemd-sysusers made no user and group {USER}. Add them with useradd.")
    return (user, group) if os.geteuid() == 0 else (-1, -1)


def _make_home(system: System, user: int, group: int) -> None:
    """Before systemd would, so that the keys written next belong to the service."""
    home = system.path(unit.HOME)
    system.make_folder(home, 0o700)
    # A folder with files in it is left to systemd, which hands over the whole tree at start.
    if not any(home.iterdir()):
        os.chown(home, user, group)
