"""A vendor's converter on this machine: where it is, its version, and running it."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from accelbench.backends import conversions, converters
from accelbench.backends.base import CannotRunError
from accelbench.errors import InputError, one_line
from accelbench.exporters.vendor import PYTHON, Vendor
from accelbench.host import guard
from accelbench.terminal_codes import without_escapes
from accelbench.toolchains import places
from accelbench.zoo.digests import files_hash

_PROGRESS_BAR = re.compile(r"%\||\] +\d+%$")


@dataclass(frozen=True)
class Converter:
    vendor: Vendor
    python: str
    search_path: str
    version: str = ""

    def which(self, program: str) -> str | None:
        if program == PYTHON:
            return self.python
        found = shutil.which(program, path=self.search_path)
        return found and str(Path(found).absolute())

    def run(self, command: Sequence[str], folder: Path, log: list[str]) -> None:
        """Raises `CannotRunError`. Its output is added to `log` however it ends."""
        line = [self.which(command[0]) or command[0], *command[1:]]
        own = {"PATH": self.search_path, "TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1"}
        name = command[1] if command[0] == PYTHON else command[0]
        try:
            converters.run(name, line, folder, environment=own, refusals=self.vendor.refusals)
        finally:
            log.extend(_lines(folder / "converter.log"))

    def gpus(self) -> str:
        """A Jetson may have no nvidia-smi, and is known by its device tree."""
        said = [os.environ.get("CUDA_VISIBLE_DEVICES", "")]
        with suppress(OSError):
            said.append(Path("/proc/device-tree/model").read_text(errors="replace").strip("\0"))
        if self.which("nvidia-smi"):
            with conversions.scratch_folder() as folder, suppress(CannotRunError):
                self.run(("nvidia-smi", "--query-gpu=name", "--format=csv,noheader"), folder, said)
        return one_line(" ".join(said))


def find(vendor: Vendor, given: str | None) -> Converter | None:
    """Beside the interpreter that is `given`, or in `bench setup`'s, or on the PATH."""
    path = os.pathsep.join((os.environ.get("PATH", os.defpath), *vendor.folders))
    if own := given or (vendor.setup and places.python(vendor.setup)):
        folder = str(Path(own).parent)
        has_it = vendor.program == PYTHON or shutil.which(vendor.program, path=folder)
        if has_it and (found := _asked(Converter(vendor, str(own), folder + os.pathsep + path))):
            return found
        remedy = (
            "Give --python one that has." if given else f"Run: bench setup {vendor.setup} --force"
        )
        raise InputError(f"{own} has no {vendor.tool} that runs. {remedy}")
    if not (program := shutil.which(vendor.program, path=path)):
        return None
    beside = shutil.which(PYTHON, path=Path(program).absolute().parent)
    pythons = [beside or shutil.which(PYTHON) or sys.executable]
    pythons += [sys.executable] * (vendor.program == PYTHON)
    asked = (_asked(Converter(vendor, python, path)) for python in dict.fromkeys(pythons))
    return next(filter(None, asked), None)


def _asked(converter: Converter) -> Converter | None:
    """A command that does not tell its version is known by its file, so the cache sees a change."""
    vendor, said = converter.vendor, list[str]()
    with conversions.scratch_folder() as folder, suppress(CannotRunError):
        converter.run(vendor.ask_version, folder, said)
    if found := next(filter(None, (re.search(vendor.version_line, line) for line in said)), None):
        return replace(converter, version=vendor.read_version(found[1]))
    if vendor.program == PYTHON or not (program := converter.which(vendor.program)):
        return None
    return replace(converter, version=f"unknown (file {files_hash([Path(program)])[:8]})")


def _lines(log: Path) -> list[str]:
    """Without its folder's path, since a report that discloses them may be published."""
    text = without_escapes(log.read_text(errors="replace"))
    for folder in (log.parent.resolve(), log.parent):
        text = text.replace(str(folder), ".")
    lines = text.splitlines()
    return [
        line.rstrip()
        for line in lines
        if line.strip()
        and not line.startswith(guard.STATUS_MARK)
        and not _PROGRESS_BAR.search(line)
    ]
