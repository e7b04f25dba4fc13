"""Get a publisher's pinned checkpoint: from the user's folder, or from the Hugging Face Hub."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Any

from accelbench.errors import InputError, one_line
from accelbench.host.disk import bytes_in
from accelbench.zoo import room
from accelbench.zoo.catalogue import Checkpoint, Entry
from accelbench.zoo.digests import OnProgress, Tally, files_hash

FILE_NAME = "model.safetensors"
_POLL_S = 0.25
_MOST_DEPTH = 4  # Down to a snapshot, from the folder that holds the hub's cache.


def obtain(entry: Entry, given: Path | None, scratch: Path, on_progress: OnProgress) -> Path:
    """A file with the pinned hash. A download goes into `scratch`."""
    assert entry.published is not None
    pinned = entry.published.checkpoint
    file = _find(pinned, given) if given else _from_hub(entry, pinned, scratch, on_progress)
    try:
        found = files_hash([file], Tally("checking the checkpoint", pinned.size_bytes, on_progress))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the file.") from None
    if found != pinned.sha256:
        raise InputError(
            f"{file} is not the checkpoint of {entry.name}: its SHA-256 begins {found[:12]}, "
            f"not {pinned.sha256[:12]}. Replace it with {address(pinned)}"
        )
    return file


def address(pinned: Checkpoint) -> str:
    return f"https://huggingface.co/{pinned.repository}/resolve/{pinned.revision}/{FILE_NAME}"


def _find(pinned: Checkpoint, given: Path) -> Path:
    """By its size, so that one folder can hold several checkpoints under any names."""
    if not given.exists():
        raise InputError(f"There is no folder {given}. Check the path.")
    patterns = ("*/" * depth + "*.[sS][aA][fF][eE]*" for depth in range(_MOST_DEPTH + 1))
    candidates = (file for pattern in patterns for file in sorted(given.glob(pattern)))
    for file in [given] if given.is_file() else candidates:
        if file.is_file() and file.stat().st_size == pinned.size_bytes:
            return file
    raise InputError(
        f"{given} has no .safetensors file of {pinned.size_bytes:,} bytes, as that of "
        f"{pinned.repository} is. If it is a Git clone, run `git lfs pull`; "
        f"otherwise download {address(pinned)}"
    )


def _from_hub(entry: Entry, pinned: Checkpoint, scratch: Path, on_progress: OnProgress) -> Path:
    offline = (
        f"download {address(pinned)} elsewhere and run "
        f"`bench fetch {entry.name} --from FOLDER` on the machine that measures."
    )
    # Read at import. Xet keeps a cache of its own, and memory that a small board lacks.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
    try:
        import huggingface_hub as hub
        from huggingface_hub.constants import HF_HUB_CACHE
    except ImportError:
        raise InputError(
            f"Published weights are downloaded with huggingface_hub, which is not installed. "
            f"Run `pip install 'accelbench[published]'`, or {offline}"
        ) from None
    which: dict[str, Any] = {
        "repo_id": pinned.repository,
        "filename": FILE_NAME,
        "revision": pinned.revision,
    }
    if os.access(HF_HUB_CACHE, os.R_OK) and isinstance(
        kept := hub.try_to_load_from_cache(**which), str
    ):
        return Path(kept)
    room.require_disk(entry, scratch.parent, pinned.size_bytes)
    outcome: list[Path | Exception] = []

    def download() -> None:
        try:
            outcome.append(Path(hub.hf_hub_download(**which, cache_dir=scratch / "hub")))
        except Exception as error:  # Of whichever HTTP library this version uses.
            outcome.append(error)

    thread = threading.Thread(target=download, daemon=True)
    thread.start()
    while thread.is_alive():
        share = min(1.0, bytes_in(scratch) / pinned.size_bytes)
        on_progress(f"downloading {pinned.repository}", share)
        thread.join(_POLL_S)
    if isinstance(result := outcome[0], Exception):
        cause = one_line(str(result.__cause__ or result), 160).rstrip(".")
        raise InputError(
            f"Cannot download {pinned.repository}: {cause}. Check the network, or {offline}"
        )
    return result
