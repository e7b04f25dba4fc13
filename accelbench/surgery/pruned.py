"""Whether a user's file is still an official model, though `bench prune` has rewritten it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from accelbench.graph.describe import Description
from accelbench.job import ModelRequest
from accelbench.surgery.record import Edit
from accelbench.zoo import catalogue


class Official(NamedTuple):
    entry: catalogue.Entry
    batch: int | None  # If it was fixed.


def official(request: ModelRequest, found: Description, edits: Sequence[Edit]) -> Official | None:
    """The record only names the model. The run still checks it against the shipped outputs."""
    if not edits or any(edit.command != "prune" for edit in edits):
        return None
    if request.inputs_path or request.values or request.ranges or request.batch_axes:
        return None
    variants = (one for entry in catalogue.entries() for one in catalogue.variants(entry).values())
    entry = next((one for one in variants if one.sha256 == edits[0].source_sha256), None)
    if entry is None or {one.name for one in found.outputs} != set(entry.outputs):
        return None
    ends = {one.name: (one.dtype, (one.shape or [])[1:]) for one in found.inputs}
    if ends != {one.name: (one.dtype, one.shape[1:]) for one in entry.inputs}:
        return None
    batch = (found.inputs[0].shape or [""])[0]
    return Official(entry, batch if isinstance(batch, int) else None)
