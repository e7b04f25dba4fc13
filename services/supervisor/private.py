"""A supervisor for one client, which started it and with which it ends."""

from __future__ import annotations

import fcntl
import os
import select
import shutil
import signal
import sys
from pathlib import Path

import anyio
import msgspec

from accelbench.config import Config
from accelbench.job import SITE_FILE, Site
from accelbench.lifetime import end_with_parent
from accelbench.transport import ipc_endpoint

from .server import serve
from .setting import Setting

_CLIENT_GOING_S = 0.5


def run_private(run_dir: Path, last_ending: str) -> None:
    site = msgspec.json.decode((run_dir / SITE_FILE).read_bytes(), type=Site)
    # systemd-tmpfiles leaves a locked folder alone, however old.
    fcntl.flock(os.open(run_dir, os.O_RDONLY), fcntl.LOCK_SH)
    setting = Setting(
        site=site,
        config=Config(),
        state_dir=run_dir,
        run_dir=run_dir,
        endpoints=[ipc_endpoint(run_dir, "supervisor")],
        log=_log_errors,
        private=True,
        last_ending=last_ending or None,
    )
    anyio.run(serve, setting, lambda: end_with_parent(signal.SIGTERM))
    # A client that is still there starts another supervisor on what this one has stored.
    if select.select([sys.stdin], [], [], _CLIENT_GOING_S)[0]:
        shutil.rmtree(run_dir, ignore_errors=True)


def _log_errors(event: str, level: str, **fields: object) -> None:
    if level == "error":
        print(event, *fields.values(), file=sys.stderr)
