"""Where this copy of accelbench lies, and whether a service could run it from there."""

from __future__ import annotations

import os
import stat
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import accelbench
from accelbench.errors import one_line

_HOMES = ("/home", "/root", "/run/user")
_TEMPORARY = ("/tmp", "/var/tmp")
_NOBODY = 65534
_READ_AND_ENTER = stat.S_IROTH | stat.S_IXOTH
REMEDY = (
    "Install accelbench for all users, with the system's Python: "
    "`sudo /usr/bin/python3 -m venv /opt/accelbench`, then that folder's pip and bench."
)


class Installation(NamedTuple):
    python: Path  # Not resolved: the link's place is what selects a virtual environment.
    folders: tuple[Path, ...]  # All that it runs from.

    @classmethod
    def current(cls) -> Installation:
        python = Path(sys.executable)
        folders = (Path(sys.prefix), Path(sys.base_prefix), Path(accelbench.__file__).parent)
        real = (*(folder.resolve() for folder in folders), python.resolve().parent)
        return cls(python, tuple(dict.fromkeys((*folders, *real))))

    @property
    def in_a_home(self) -> bool:
        return self._under(_HOMES) is not None

    def obstacle(self) -> str | None:
        """What the paths and their modes show to be in the service's way."""
        return self._hidden() or self._closed()

    def obstacle_when_tried(self, user: int | None, group: int | None) -> str | None:
        """For root. Trying also accounts for ACLs, `pip install --user` and PYTHONPATH."""
        if hidden := self._hidden():
            return hidden
        try:
            tried = subprocess.run(
                [self.python, "-c", "import accelbench.cli.main, accelbench.transport"],
                user=user or _NOBODY,
                group=group or _NOBODY,
                extra_groups=[],
                cwd="/",
                env={"PATH": os.defpath},
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            said = str(error.strerror)
        else:
            if tried.returncode == 0:
                return None
            said = one_line(tried.stderr.strip().rpartition("\n")[2], 200)
        return self._closed() or f"The service's user cannot run {self.python}: {said}."

    def _hidden(self) -> str | None:
        folder = self._under(_TEMPORARY)
        return f"The service has a /tmp of its own, and cannot see {folder}." if folder else None

    def _closed(self) -> str | None:
        for folder in self.folders:
            needs = [(parent, stat.S_IXOTH) for parent in reversed(folder.parents)]
            for path, bits in (*needs, (folder, _READ_AND_ENTER)):
                if path.stat().st_mode & bits != bits:
                    return f"The service's user cannot read {folder}: {path} is closed to others."
        return None

    def _under(self, tops: tuple[str, ...]) -> Path | None:
        inside = (folder for folder in self.folders for top in tops if folder.is_relative_to(top))
        return next(inside, None)
