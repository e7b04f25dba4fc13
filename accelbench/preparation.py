"""Make a model ready to measure: its file, its shapes, its input items and its precision."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from accelbench.backend_findings import Artifact
from accelbench.backends.base import CannotRunError
from accelbench.errors import InputError
from accelbench.graph.describe import Description, describe_entry, open_file
from accelbench.graph.signature import settle
from accelbench.importers import origins
from accelbench.job import ModelRequest
from accelbench.measure import given, scratch
from accelbench.measure.feeds import Tensors
from accelbench.messages import Failed, Identified, Prepared
from accelbench.report import Conversion, Model, Reason
from accelbench.zoo import cache, catalogue, probes, room
from accelbench.zoo.digests import OnProgress


class _Source(NamedTuple):
    description: Description
    model: Model
    items: list[Tensors]
    files: list[Path]
    edits: Sequence[Conversion] = ()
    pruned_to: int | None = None


def prepare(
    request: ModelRequest, runtime: Identified, folder: Path, on_progress: OnProgress
) -> Prepared | Failed:
    try:
        prepared = _as_given(request, runtime, folder, on_progress)
        wanted = runtime.backend.precision
        if wanted in runtime.reads and wanted != prepared.precision and not prepared.given:
            from accelbench.narrowing import narrow

            return narrow(prepared, request, wanted, on_progress)
    except room.NoRoomError as error:
        return Failed(reason=Reason(kind="oom", detail=str(error)))
    except CannotRunError as error:
        return Failed(reason=error.reason)
    return prepared


def _as_given(
    request: ModelRequest, runtime: Identified, folder: Path, on_progress: OnProgress
) -> Prepared:
    rebuilt = False
    entry = catalogue.requested(request)
    if entry:
        description = describe_entry(entry)
        settle(entry.name, description.inputs, description.outputs, request.shapes)
        if not request.artifacts:  # Those may be far smaller.
            room.require_memory(entry, request.limits.memory_reserve_mb)
        rebuilt = cache.ensure(entry, on_progress) == "rebuilt"
    path = cache.model_path(entry) if entry else Path(request.path or "")
    if entry and not request.inputs_path:
        source = _Source(description, entry.model, probes.input_items(entry), cache.files(entry))
    else:  # With other inputs, the shipped outputs do not apply to an official model either.
        source = _from_file(request, path)
    try:
        scratch.save_items(folder, source.items)
    except OSError as error:
        raise InputError(
            f"Cannot write the inputs to {folder}: {error}. Free some space, or set TMPDIR."
        ) from None
    description, edits = source.description, list(source.edits)
    origin = edits[0].source_sha256 if edits else description.sha256
    return Prepared(
        model=source.model,
        path=str(path),
        size_bytes=description.size_bytes,
        modified_ns=path.stat().st_mtime_ns,
        scratch=str(folder),
        precision=description.precision,
        source_precision=description.precision,
        operators=description.operators,
        runtime=runtime,
        artifact=Artifact(
            path=str(path),
            files=list(map(str, source.files)),
            sha256=description.sha256,
            size_bytes=description.size_bytes,
            steps=[*origins.steps(origin), *edits],
        ),
        rebuilt=rebuilt,
        outputs=description.outputs,
        given=given.hashed(request.artifacts),
        pruned_to=source.pruned_to,
    )


def _from_file(request: ModelRequest, path: Path) -> _Source:
    from accelbench.measure import own_model
    from accelbench.surgery import fixed_batch, pruned, record

    description, graph = opened = open_file(path)
    files = [path, *(path.parent / name for name in description.weight_files)]
    edits = record.read(graph, files, description.sha256)
    steps = [edit.step for edit in edits]
    if official := pruned.official(request, description, edits):
        entry = official.entry
        settle(path.name, description.inputs, description.outputs, request.shapes)
        items = probes.input_items(entry)
        return _Source(description, entry.model, items, files, steps, official.batch)
    _, model, items = own_model.examine(request, path, opened)
    return _Source(description, fixed_batch.as_recorded(model, edits), items, files, steps)
