"""Reading the kernel's small files."""

from __future__ import annotations

import os
from pathlib import Path


def read(path: Path | str) -> str:
    """By `os.read`: Python's buffered files turn a sensor's EAGAIN into None or a TypeError."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 65_536).decode(errors="replace").strip("\0 \n")
    finally:
        os.close(descriptor)


def read_optional(path: Path | str) -> str:
    try:
        return read(path)
    except OSError:
        return ""


def read_int(path: Path | str) -> int | None:
    try:
        return int(read(path))
    except (OSError, ValueError):
        return None


def field(text: str, name: str) -> int | None:
    """The number after `name` in a file of `name value` lines."""
    start = f"\n{text}".find(f"\n{name}")
    return None if start < 0 else int(text[start + len(name) :].split(maxsplit=1)[0])
