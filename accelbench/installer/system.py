"""The system that the service is installed on: the running one, or one staged in a folder."""

from __future__ import annotations

import grp
import os
import pwd
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from accelbench.errors import InputError, one_line


class System(NamedTuple):
    root: Path
    running: bool = False

    @property
    def _root_flag(self) -> list[str]:
        return [] if self.root == Path("/") else [f"--root={self.root}"]

    def path(self, absolute: Path) -> Path:
        path = self.root / absolute.relative_to("/")
        if not path.parent.resolve().is_relative_to(self.root):
            raise InputError(f"{path.parent} leads out of {self.root}. Make that link relative.")
        return path

    def is_masked(self, absolute: Path) -> bool:
        """A link to /dev/null is how an administrator turns off a unit or a rule."""
        return self.path(absolute).resolve() == Path(os.devnull)

    def user_id(self, name: str) -> int | None:
        if self.root != Path("/"):
            return self._id_in_file("passwd", name)
        try:
            return pwd.getpwnam(name).pw_uid
        except KeyError:
            return None

    def group_id(self, name: str) -> int | None:
        if self.root != Path("/"):
            return self._id_in_file("group", name)
        try:
            return grp.getgrnam(name).gr_gid
        except KeyError:
            return None

    def make_folder(self, folder: Path, mode: int = 0o755) -> None:
        """With modes of its own, since sudo keeps the caller's umask."""
        if not folder.is_dir():
            self.make_folder(folder.parent)
            folder.mkdir()
            folder.chmod(mode)

    def write(self, absolute: Path, text: str, mode: int = 0o644, group: int = -1) -> None:
        """Whole or not at all: a board may lose its power at any time."""
        path = self.path(absolute)
        self.make_folder(path.parent)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".accelbench-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(text.encode())
                file.flush()
                os.fchown(descriptor, -1, group)
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)

    def add_users(self, declaration: str) -> None:
        run("systemd-sysusers", *self._root_flag, "-", stdin=declaration)

    def enable(self, unit: str) -> None:
        run("systemctl", *self._root_flag, "enable", unit)

    def _id_in_file(self, table: str, name: str) -> int | None:
        file = self.path(Path("/etc", table))
        text = file.read_text(errors="replace") if file.exists() else ""
        found = re.search(rf"^{re.escape(name)}:[^:]*:(\d+):", text, re.MULTILINE)
        return int(found[1]) if found else None


RUNNING = System(Path("/"), running=True)


def run(*command: str, stdin: str = "", remedy: str = "Mend that and install again.") -> None:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        said = one_line(done.stderr, 300).rstrip(".") or f"status {done.returncode}"
        raise InputError(f"`{' '.join(command)}` failed: {said}. {remedy}")
