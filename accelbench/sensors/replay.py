"""A snapshot of a board's sensors, and laying one out so that it reads as the board did."""

from __future__ import annotations

import functools
import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import msgspec
from msgspec import field

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.textfile import parse_json, read_text

FORMAT = "accelbench-snapshot/1"
MOST_FILES = 20_000
_LIMIT_MB = 8
_TOOL_OUTPUTS = "accelbench-tools.json"
_DEEPEST, _LONGEST_NAME = 16, 255


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    format: str
    system: str = ""
    files: dict[str, str] = field(default_factory=dict)  # By their paths below the root.
    links: dict[str, str] = field(default_factory=dict)  # Only the last part of each target.
    tools: dict[str, str] = field(default_factory=dict)  # What each command printed.
    unreadable: dict[str, str] = field(default_factory=dict)


def root() -> Path:
    """The folder in which sensors find `sys/`."""
    given = paths.sysroot()
    return _laid_out(given) if given.is_file() else given


@functools.cache
def tool_outputs(folder: Path) -> dict[str, str] | None:
    """None unless `folder` is a snapshot's, beside which this machine's own tools mean nothing."""
    try:
        return msgspec.json.decode((folder / _TOOL_OUTPUTS).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.MsgspecError):
        return None


def load(file: Path) -> Snapshot:
    table = parse_json(read_text(file, "snapshot", _LIMIT_MB), file)
    remedy = f"Point {paths.SYSROOT_VARIABLE} at a file from `bench env --snapshot`."
    declared = table.get("format") if isinstance(table, dict) else None
    if declared != FORMAT:
        newer = str(declared).startswith("accelbench-snapshot/")
        raise InputError(
            f"{file} is not a snapshot that this version reads. "
            + ("Upgrade accelbench." if newer else remedy)
        )
    try:
        snapshot = msgspec.convert(table, Snapshot)
    except msgspec.ValidationError as error:
        raise InputError(f"{file} is damaged: {error}. {remedy}") from None
    if len(snapshot.files) + len(snapshot.links) > MOST_FILES:
        raise InputError(f"{file} has over {MOST_FILES:,} files. {remedy}")
    # Snapshots come from strangers, so none may reach outside its folder.
    names = [(name, _DEEPEST) for name in (*snapshot.files, *snapshot.links)]
    for name, deepest in (*names, *((target, 1) for target in snapshot.links.values())):
        parts = name.split("/")
        if len(parts) > deepest or not all(map(_is_plain, parts)):
            raise InputError(f"{file} has the path {one_line(name, 80)!r}. Remove it.")
    return snapshot


def lay_out(snapshot: Snapshot, folder: Path) -> None:
    for name, target in snapshot.links.items():
        (folder / name).with_name(target).mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    for name, text in snapshot.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(f"{text}\n".encode(errors="replace"))
    (folder / _TOOL_OUTPUTS).write_text(json.dumps(snapshot.tools))


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and part.isprintable() and len(part) <= _LONGEST_NAME


@functools.cache
def _laid_out(file: Path) -> Path:
    snapshot = load(file)
    digest = hashlib.sha256(json.dumps(msgspec.to_builtins(snapshot)).encode()).hexdigest()
    folder = paths.cache_dir() / "snapshots" / digest[:16]
    draft = None
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=folder.parent))
            lay_out(snapshot, draft)
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # Or another process was quicker.
            raise InputError(
                f"Cannot lay out {file} in {folder.parent}: {error.strerror}. "
                "Check that folder, and that no path in the file is both a file and a folder."
            ) from None
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)
    return folder
