"""Make a model ready to measure: its file, its shapes and its input items."""

from __future__ import annotations

from pathlib import Path

from accelbench.backends import open_runtime
from accelbench.errors import InputError
from accelbench.graph.describe import Description, describe_entry, describe_file
from accelbench.graph.signature import settle
from accelbench.job import ModelRequest
from accelbench.measure import scratch
from accelbench.measure.feeds import Tensors
from accelbench.messages import Prepared
from accelbench.report import Model
from accelbench.zoo import cache, catalogue, probes


def prepare(request: ModelRequest, folder: Path) -> Prepared:
    version = open_runtime(request.backend.name).version()
    rebuilt = False
    entry = None if request.path else catalogue.find(request.name)
    if entry:
        description = describe_entry(entry)
        settle(entry.name, description.inputs, description.outputs, request.shapes)
        rebuilt = cache.ensure(entry) == "rebuilt"
    path = cache.model_path(entry) if entry else Path(request.path or "")
    if entry and not request.inputs_path:
        items = probes.input_items(entry)
        model = Model(name=entry.name, sha256=entry.sha256, weights="seeded", inputs=entry.inputs)
    else:  # With other inputs, the shipped outputs do not apply to an official model either.
        description, model, items = _own_model(request, path)
    try:
        scratch.save_items(folder, items)
    except OSError as error:
        raise InputError(
            f"Cannot write the inputs to {folder}: {error}. Free some space, or set TMPDIR."
        ) from None
    return Prepared(
        model=model,
        path=str(path),
        modified_ns=path.stat().st_mtime_ns,
        scratch=str(folder),
        precision=description.precision,
        operators=description.operators,
        backend_version=version,
        rebuilt=rebuilt,
    )


def _own_model(request: ModelRequest, path: Path) -> tuple[Description, Model, list[Tensors]]:
    from accelbench.graph import real_inputs, values

    description, table_rows = describe_file(path)
    values.refuse_unfeedable(path.name, {one.name: one.dtype for one in description.inputs})
    real = real_inputs.read(Path(request.inputs_path)) if request.inputs_path else {}
    shapes = real_inputs.shapes(real, description.inputs) | request.shapes
    signature = settle(path.name, description.inputs, description.outputs, shapes)
    _require_loadable(path)
    inputs, items = values.generate(signature.inputs, table_rows)
    if real:
        inputs, items = real_inputs.substitute(real, inputs, items)
    model = Model(
        name=request.name,
        sha256=description.sha256,
        weights="own",
        inputs=inputs,
        fixed_batch=signature.fixed_batch,
    )
    return description, model, items


def _require_loadable(path: Path) -> None:
    from accelbench.backends import ort

    try:
        ort.load_reference(path, threads=1)
    except Exception as error:
        reason = ort.failure(error)
        if reason.kind == "oom":
            raise MemoryError(reason.detail) from None
        cause = reason.detail.rpartition("failed:")[2].strip(" .")
        raise InputError(
            f"ONNX Runtime {ort.version()} cannot load {path}: {cause}. "
            "Export it again with standard operators and an opset that this runtime has."
        ) from None
