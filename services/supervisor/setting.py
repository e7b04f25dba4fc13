"""All that differs between a standing daemon and a private supervisor."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from accelbench import identity
from accelbench.config import Config
from accelbench.job import Site


class Log(Protocol):
    def __call__(
        self, event: str, level: Literal["info", "warning", "error"], **fields: object
    ) -> None: ...


@dataclass(frozen=True)
class Setting:
    site: Site
    config: Config
    state_dir: Path
    run_dir: Path  # Short enough for sockets.
    endpoints: list[str]
    log: Log
    # Its one client is the user who started it, and so may name files.
    private: bool = False
    last_ending: str | None = None  # How the private supervisor before this one ended.

    @property
    def device_name(self) -> str:
        return identity.device_name(self.site.device_name)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one job's sockets and tensors."""
        folder = Path(tempfile.mkdtemp(prefix="", dir=self.run_dir))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
