"""Filling an environment's folder, through the user's own pip and npm."""

from __future__ import annotations

import base64
import hashlib
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from accelbench import guest
from accelbench.errors import InputError, one_line
from accelbench.toolchains.pythons import Python
from accelbench.toolchains.recipes import NpmRecipe, PythonRecipe
from accelbench.tools import Tool

# Each would let pip take a package for installed, or install it elsewhere.
_OWN_FOLDER_ONLY = {
    **dict.fromkeys(("PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"), ""),
    "PIP_USER": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


class StepError(Exception):
    """A program failed. The message is one line, and its whole output is in the log."""


class DownloadError(StepError):
    """pip or npm did not get a package."""


def fill_python(
    recipe: PythonRecipe, base: Python, folder: Path, wheels: Path | None, log: Path
) -> None:
    python = str(folder / "bin" / "python")
    pip = [python, "-m", "pip"]
    try:
        _run([base.path, "-m", "venv", str(folder)], log, "venv failed")
    except StepError:  # Debian keeps ensurepip in a package of its own.
        _run([base.path, "-m", "venv", "--clear", "--without-pip", str(folder)], log, "venv failed")
        pip = [sys.executable, "-m", "pip", "--python", python]
    source = ["--no-index", "--find-links", str(wheels)] if wheels else []
    install = ["install", "--no-input", "--no-deps", "--prefer-binary", *source, *recipe.pins]
    _run([*pip, *install], log, "pip failed", DownloadError)
    modules = ", ".join((*guest.NEEDED, *recipe.imports))
    # Isolated, or a neighbouring environment's folder would pass for the package of its name.
    _run([python, "-I", "-c", f"import {modules}"], log, "it was installed and does not load")


def fill_npm(recipe: NpmRecipe, folder: Path, source: Path | None, log: Path) -> None:
    (pin,), name = recipe.pins, f"{recipe.package}-{recipe.version}.tgz"
    if source is None:
        if (npm := shutil.which("npm")) is None:
            raise InputError(
                f"npm is missing. Install it, or run `npm pack {pin}` on another machine and "
                "give that file with --from."
            )
        quiet = ("--ignore-scripts", "--no-update-notifier", "--fetch-retries=1")
        pack = [npm, "pack", *quiet, "--pack-destination", str(folder), pin]
        _run(pack, log, "npm failed", DownloadError)
    tarball = source if source and not source.is_dir() else (source or folder) / name
    if not tarball.is_file():
        raise InputError(f"There is no {tarball}. Make it with `npm pack {pin}`.")
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    if f"sha512-{digest}" != recipe.integrity:
        raise InputError(
            f"{tarball.name} is not the published {pin}: its SHA-512 differs. "
            f"Get it again with `npm pack {pin}`."
        )
    with tarfile.open(tarball) as archive:
        for member in archive:
            file = member.name.removeprefix("package/")
            if file in recipe.files and (content := archive.extractfile(member)):
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_bytes(content.read())
    (folder / name).unlink(missing_ok=True)


def _run(
    command: Sequence[str], log: Path, failure: str, kind: type[StepError] = StepError
) -> None:
    tool = Tool(command, log, _OWN_FOLDER_ONLY)
    if tool.wait():
        errors = [line for line in tool.output().splitlines() if line.startswith("ERROR:")]
        said = one_line(errors[-1].removeprefix("ERROR:")) if errors else tool.last_words()
        raise kind(f"{failure}: {said.rstrip('.')}")
