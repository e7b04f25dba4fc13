"""Make a model ready to measure: its file, its shapes and its input items."""

from __future__ import annotations

from pathlib import Path

from accelbench.backends import open_runtime
from accelbench.errors import InputError
from accelbench.graph.describe import describe_entry
from accelbench.graph.signature import settle
from accelbench.job import ModelRequest
from accelbench.measure import scratch
from accelbench.messages import Prepared
from accelbench.zoo import cache, catalogue, probes, room
from accelbench.zoo.digests import OnProgress


def prepare(request: ModelRequest, folder: Path, on_progress: OnProgress) -> Prepared:
    version = open_runtime(request.backend.name).version()
    rebuilt = False
    entry = catalogue.requested(request)
    if entry:
        description = describe_entry(entry)
        settle(entry.name, description.inputs, description.outputs, request.shapes)
        room.require_memory(entry, request.limits.memory_reserve_mb)
        rebuilt = cache.ensure(entry, on_progress) == "rebuilt"
    path = cache.model_path(entry) if entry else Path(request.path or "")
    if entry and not request.inputs_path:
        model, items = entry.model, probes.input_items(entry)
    else:  # With other inputs, the shipped outputs do not apply to an official model either.
        from accelbench.measure.own_model import examine

        description, model, items = examine(request, path)
    try:
        scratch.save_items(folder, items)
    except OSError as error:
        raise InputError(
            f"Cannot write the inputs to {folder}: {error}. Free some space, or set TMPDIR."
        ) from None
    return Prepared(
        model=model,
        path=str(path),
        size_bytes=description.size_bytes,
        modified_ns=path.stat().st_mtime_ns,
        scratch=str(folder),
        precision=description.precision,
        operators=description.operators,
        backend_version=version,
        rebuilt=rebuilt,
    )
