"""The standing supervisor that `bench serve` turns into."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from accelbench import __version__, config, endpoints, paths, resolve
from accelbench.errors import InputError, suggest
from accelbench.job import Site
from accelbench.keys import Keyring, pairing_hint
from accelbench.lifetime import RUN_DIR_PREFIX, make_run_dir
from accelbench.zoo import catalogue

from . import scrapes
from .logs import DaemonLog
from .refusal import NotYetError
from .server import serve
from .setting import Setting


def run_daemon(config_path: str, listen: Sequence[str]) -> None:
    own = config.load(Path(config_path)) if config_path else config.Config()
    folder = Path(config_path).parent if config_path else Path.cwd()
    site = resolve.site(own, config.PowerSection(), None, folder.absolute())
    _require_usable(own, site, config_path)
    asked = map(endpoints.tidy, [*listen, *own.daemon.listen])
    wanted = list(dict.fromkeys([*asked, endpoints.own_endpoint()]))
    state_dir, log = paths.state_dir(), DaemonLog()
    keyring, has_tcp = Keyring(state_dir), any(map(endpoints.is_tcp, wanted))
    if has_tcp and not keyring.allowed():
        raise InputError(
            "TCP needs at least one allowed client key, and there is none. "
            "Run `bench keygen` on the laptop, and give its key here with --allow."
        )

    def announce() -> None:
        endpoints.note_listening(state_dir, wanted)
        more = {"pairing": pairing_hint(keyring, wanted)} if has_tcp else {}
        if own.daemon.metrics_port:
            more["metrics"] = scrapes.url(own.daemon)
        log("ready", "info", version=__version__, listening=wanted, state=str(state_dir), **more)

    with _owning(state_dir), _run_dir(state_dir) as run_dir:
        anyio.run(serve, Setting(site, own, state_dir, run_dir, wanted, log), announce)
    log("stopped", "info")


def _require_usable(own: config.Config, site: Site, config_path: str) -> None:
    """Now, rather than in a refusal to every client."""
    names = [entry.name for entry in catalogue.entries()]
    for key in own.models:
        if catalogue.find(key) is None:
            raise InputError(
                f"{config_path}: models: a daemon's config sets official models only, and "
                f"{key!r} is none. {suggest(key, names)}"
            )
    for section in (config.ModelSection(), *own.models.values()):
        asked = config.ModelSection(**config.overlay(own.defaults, section))
        resolve.backends([config.shipped().defaults], asked, own, site, for_owner=True)


@contextmanager
def _owning(state_dir: Path) -> Iterator[None]:
    try:
        state_dir.mkdir(0o750, parents=True, exist_ok=True)
        held = _lock(state_dir)
    except BlockingIOError:
        raise InputError(
            f"Another daemon is using {state_dir}. Use that one, stop it, "
            f"or set {paths.HOME_VARIABLE} to another folder."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot use the state folder {state_dir}: {error.strerror}. "
            f"Make it writable, or set {paths.HOME_VARIABLE} to another folder."
        ) from None
    try:
        yield
    finally:
        os.close(held)


@contextmanager
def _run_dir(state_dir: Path) -> Iterator[Path]:
    """A link remembers it, so that the next daemon can clear up after one that was killed."""
    link = state_dir / "scratch"
    with suppress(OSError):
        if (left := link.readlink()).name.startswith(RUN_DIR_PREFIX):
            shutil.rmtree(left, ignore_errors=True)
        link.unlink()
    try:
        run_dir = make_run_dir()
    except InputError as error:
        raise NotYetError(str(error)) from None
    held = _lock(run_dir)  # systemd-tmpfiles leaves a locked folder alone, however old.
    try:
        with suppress(OSError):
            link.symlink_to(run_dir)
        yield run_dir
    finally:
        os.close(held)
        shutil.rmtree(run_dir, ignore_errors=True)
        link.unlink(missing_ok=True)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor
