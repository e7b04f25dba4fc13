"""How much of the disk a file or a folder takes."""

from __future__ import annotations

from pathlib import Path


def bytes_in(path: Path) -> int:
    """Links are not followed, and a file that has just gone counts nothing."""
    try:
        if path.is_dir() and not path.is_symlink():
            return sum(map(bytes_in, path.iterdir()))
        return path.lstat().st_size
    except OSError:
        return 0
