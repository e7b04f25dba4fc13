"""Work out the shapes and the input items of a user's model."""

from __future__ import annotations

from pathlib import Path

from accelbench.errors import InputError
from accelbench.graph import real_inputs, values
from accelbench.graph.describe import Description, open_file
from accelbench.graph.signature import settle
from accelbench.job import ModelRequest
from accelbench.measure.feeds import Tensors
from accelbench.report import Model


def examine(request: ModelRequest, path: Path) -> tuple[Description, Model, list[Tensors]]:
    description, graph = open_file(path)
    values.refuse_unfeedable(path.name, {one.name: one.dtype for one in description.inputs})
    real = real_inputs.read(Path(request.inputs_path)) if request.inputs_path else {}
    shapes = real_inputs.shapes(real, description.inputs) | request.shapes
    signature = settle(path.name, description.inputs, description.outputs, shapes)
    _require_loadable(path)
    inputs, items = values.generate(signature.inputs, values.table_rows(graph))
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
