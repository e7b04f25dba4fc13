"""`bench visualize`: this process becomes the dashboard."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NoReturn

from accelbench import endpoints, paths, results_folder
from accelbench.cli.flags import user_path
from accelbench.errors import InputError
from accelbench.lifetime import service_command, service_environment

_HOST, _PORT = "127.0.0.1", 8080


def visualize_command(
    results: str,
    host: str | None,
    port: int | None,
    allow_host: Sequence[str],
    remote: str | None,
    export: str | None,
) -> NoReturn:
    folder = user_path(results)
    results_folder.require_folder(folder)
    asked: dict[str, object] = {"results": str(folder.absolute())}
    if export is None:
        asked |= {
            "host": _HOST if host is None else host,
            "port": _PORT if port is None else port,
            "names": allow_host,
            "remote": endpoints.tidy(remote) if remote and "://" in remote else remote,
        }
    else:
        serving = {"--host": host, "--port": port, "--remote": remote}
        given = [flag for flag, value in serving.items() if value is not None]
        if given := given + ["--allow-host"] * bool(allow_host):
            raise InputError(f"--export writes files and serves nothing. Drop {given[0]}.")
        asked["site"] = os.path.abspath(user_path(export))  # noqa: PTH100
    command = service_command(
        "dashboard", "serve" if export is None else "export", json.dumps(asked)
    )
    environment = service_environment()
    if not os.environ.get(paths.HOME_VARIABLE):  # Setting it would move the keys of paired boards.
        del environment[paths.HOME_VARIABLE]
    os.chdir("/")  # `-m` puts the working folder on the module path.
    os.execve(command[0], command, environment)
