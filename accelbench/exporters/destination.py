"""The folder that `-o` names. It may hold other files, which stay as they are."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from accelbench import output_file
from accelbench.errors import InputError
from accelbench.exporters import elsewhere
from accelbench.surgery.files import Source


def stem(source: Source) -> str:
    """`bench run --artifact` parts its value at commas, and a command reads `-x` as a flag."""
    name = source.entry.name if source.entry else source.path.stem
    return re.sub(r"[^\w.-]+", "_", name).lstrip("-.")[:60] or "model"


class Destination:
    def __init__(self, path: Path, source: Source, force: bool) -> None:
        self.path, self._force, self._kept = path, force, source.kept
        if os.path.lexists(path) and not os.path.isdir(path):  # noqa: PTH112
            raise InputError(f"{path} is not a folder. With --to, give -o a folder.")

    def require_writable(self, files: Sequence[str], folders: Sequence[str] = ()) -> None:
        try:
            for name in files:
                output_file.require_writable(self.path / name, self._kept, self._force)
        except InputError as error:
            said = re.sub(r"Give -o (another|a) file", r"Give -o \1 folder", str(error))
            raise InputError(said) from None
        for name in folders:
            # As it will be once its folders are made: `new/../batch-1` does not exist until then.
            folder, place = self.path / name, Path(os.path.realpath(self.path), name)
            if not os.path.lexists(place):
                continue
            inside = os.path.realpath(place)
            if any(Path(os.path.realpath(one)).is_relative_to(inside) for one in self._kept):
                raise InputError(f"{folder} holds the source. Give -o another folder.")
            is_ours = not place.is_symlink() and _is_a_kit(place)
            if not (self._force and is_ours):
                replaced = ", or --force to replace it" * is_ours
                raise InputError(f"{folder} exists already. Give -o another folder{replaced}.")

    def publish(self, staged: Path) -> None:
        """All that is in the folder `staged`."""
        entries = sorted(staged.iterdir())
        self.require_writable(
            [one.name for one in entries if not one.is_dir()],
            [one.name for one in entries if one.is_dir()],
        )
        self.path.mkdir(parents=True, exist_ok=True)
        for one in entries:
            if one.is_dir():  # A converter would read the calibration files of an earlier one.
                shutil.rmtree(self.path / one.name, ignore_errors=True)
            one.replace(self.path / one.name)


def _is_a_kit(folder: Path) -> bool:
    try:
        with (folder / elsewhere.NOTES).open("rb") as file:
            return b"bench convert" in file.readline(200)
    except OSError:
        return False
