"""`bench serve`: this process becomes the supervisor."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NoReturn

from accelbench import endpoints, paths
from accelbench.cli.flags import require_sysroot, user_path
from accelbench.keys import Keyring, parse_key
from accelbench.lifetime import service_command


def serve_command(config: str | None, listen: Sequence[str], allow: Sequence[str]) -> NoReturn:
    require_sysroot()
    config_path = "" if config is None else str(user_path(config).absolute())
    command = service_command("supervisor", "daemon", config_path, *map(endpoints.tidy, listen))
    for key in [parse_key(text) for text in allow]:
        Keyring(paths.state_dir()).allow(key)
    if os.environ.get(paths.HOME_VARIABLE):
        os.environ[paths.HOME_VARIABLE] = str(paths.cache_dir())
    os.environ[paths.SYSROOT_VARIABLE] = str(paths.sysroot())
    os.chdir("/")  # `-m` puts the working folder on the module path.
    os.execv(command[0], command)
