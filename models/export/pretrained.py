"""Load a publisher's checkpoint as the library does, and find each weight in it."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import transformers

from accelbench.zoo.catalogue import Checkpoint
from accelbench.zoo.checkpoints import FILE_NAME
from accelbench.zoo.digests import files_hash
from accelbench.zoo.published import Source

from .clean import Origin


def load(like: Any, pinned: Checkpoint) -> tuple[Any, Path]:
    """With the publisher's own config, so that comparing outputs checks the one written here."""
    repository, revision = pinned.repository, pinned.revision
    file = Path(huggingface_hub.hf_hub_download(repository, FILE_NAME, revision=revision))
    if (files_hash([file]), file.stat().st_size) != (pinned.sha256, pinned.size_bytes):
        raise ValueError(f"{file} is not the pinned checkpoint")
    transformers.logging.set_verbosity_error()  # It lists the heads that the model leaves out.
    transformers.logging.disable_progress_bar()
    module = type(like).from_pretrained(repository, revision=revision, attn_implementation="eager")
    return module.eval(), file


def sources(module: Any, file: Path, origins: dict[str, Origin]) -> dict[str, Source]:
    """Matched by value, since the library renames many keys as it loads them."""
    keys: dict[bytes, str] = {
        _fingerprint(tensor): key for key, tensor in safetensors.torch.load_file(file).items()
    }

    def key_of(name: str) -> str:
        return keys[_fingerprint(module.get_parameter(name))]

    return {
        name: Source(
            key=key_of(name),
            transposed=origin.transposed,
            batch_norm=origin.batch_norm
            and key_of(f"{origin.batch_norm}.bias").removesuffix(".bias"),
        )
        for name, origin in origins.items()
    }


def _fingerprint(tensor: Any) -> bytes:
    return hashlib.sha256(tensor.detach().numpy().tobytes()).digest()
