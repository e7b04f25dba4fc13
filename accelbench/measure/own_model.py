"""Work out the shapes and the input items of a user's model."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from accelbench.declaration import Declared
from accelbench.errors import InputError, one_line
from accelbench.graph import declared, layout, pinned, real_inputs, traced_batch, unloadable, values
from accelbench.graph.batch_axis import Axes
from accelbench.graph.describe import Description, open_file
from accelbench.graph.schema import onnx
from accelbench.graph.signature import (
    SETS_THE_WORK,
    at_fixed_batch,
    require_inputs,
    settle,
    write_shape,
)
from accelbench.graph.size_names import BATCH
from accelbench.job import ModelRequest
from accelbench.measure.feeds import Tensors
from accelbench.report import Model, ModelInput

_TRIAL_S = 1.0


def examine(
    request: ModelRequest, path: Path, opened: tuple[Description, onnx.ModelProto] | None = None
) -> tuple[Description, Model, list[Tensors]]:
    description, graph = opened or open_file(path)
    label = path.name if request.path else request.name
    real = real_inputs.read(Path(request.inputs_path)) if request.inputs_path else {}
    configured = [*request.values, *request.ranges, *request.batch_axes]
    fed = declared.inputs(graph, overridden={*real, *configured, *request.shapes})
    require_inputs(label, configured, fed, "set in the config")
    values.refuse_unfeedable(label, fed)
    layers = layout.batch_axes(graph, fed)
    axes = layers | request.batch_axes
    shapes = real_inputs.shapes(real, fed, axes) | request.shapes
    chosen = _lengths(request, fed) | request.batch_axes
    signature = settle(label, fed, description.outputs, shapes, layers, chosen)
    if batch := pinned.batch(graph, signature.inputs, request.values):
        signature = at_fixed_batch(signature, batch)
    _refuse_emptiness(label, signature.inputs)
    run = _load(path, graph)

    def filled(settled: Sequence[ModelInput]) -> tuple[list[ModelInput], list[Tensors]]:
        generated = values.generate(label, graph, fed, settled, request, real)
        return real_inputs.substitute(real, *generated, axes) if real else generated

    inputs, items = filled(signature.inputs)
    if not signature.fixed_batch and (batch := traced_batch.find(graph, inputs, items, run)):
        signature = at_fixed_batch(signature, batch)
        inputs, items = filled(signature.inputs)
    _try_out(label, run, inputs, items)
    model = Model(
        name=request.name,
        sha256=description.sha256,
        weights="own",
        inputs=inputs,
        fixed_batch=signature.fixed_batch,
        guessed_batch=_guessed_batch(request, fed, inputs, axes),
    )
    return description, model, items


def _guessed_batch(
    request: ModelRequest, fed: Sequence[Declared], inputs: Sequence[ModelInput], shown: Axes
) -> dict[str, int]:
    """The 480 of 480x640x3 is replaced by the batch, if that axis is free and has no name."""
    found = {}
    for own, entry in zip(fed, inputs, strict=True):
        given, axis = request.shapes.get(entry.name), entry.batch_axis
        if given and axis is not None and given[axis] > 1 and entry.name not in shown:
            name = str(own.shape[axis]) if own.shape else ""
            if not BATCH[0].search(name):
                found[entry.name] = given[axis]
    return found


def _lengths(request: ModelRequest, fed: Sequence[Declared]) -> dict[str, int | None]:
    """Where every input is a plain list, a size that is given for a nameless one is its length."""
    if any(len(entry.shape or request.shapes.get(entry.name, ())) > 1 for entry in fed):
        return {}
    nameless = (entry.name for entry in fed if entry.shape in (None, ["?"]))
    return {name: None for name in nameless if math.prod(request.shapes.get(name, ())) > 1}


def _refuse_emptiness(label: str, inputs: Sequence[ModelInput]) -> None:
    """A call on no data succeeds at once, which would pass for a very fast model."""
    data = [entry for entry in inputs if len(entry.shape) > 1] or inputs
    if data and not any(all(entry.shape) for entry in data):
        raise InputError(
            f"The input {data[0].name} of {label} is {write_shape(data[0].shape)}, so there is no "
            "data to time. Give sizes above 0. If the model declares the 0, export it again with "
            "a name for that size: the runtime does not take 0 to mean any size."
        )


def _load(path: Path, graph: onnx.ModelProto) -> Callable[[Tensors], Tensors]:
    from accelbench.backends import ort

    try:
        return ort.load_reference(path, threads=1)
    except Exception as error:
        reason = ort.failure(error)
        if reason.kind == "oom":
            raise MemoryError(reason.detail) from None
        why = unloadable.explain(graph, ort.message(error))
        raise InputError(
            f"ONNX Runtime {ort.version()} cannot load {path}: {one_line(why, 600)}."
        ) from None


def _try_out(
    label: str,
    run: Callable[[Tensors], Tensors],
    inputs: Sequence[ModelInput],
    items: list[Tensors],
) -> None:
    """If the model rejects the values, say so now: as a crash, it would be blamed on the device."""
    from accelbench.backends import ort

    suspects = [entry for entry in inputs if "float" not in entry.dtype]
    suspects.sort(key=lambda entry: SETS_THE_WORK not in entry.values)
    deadline = time.monotonic() + _TRIAL_S
    for item in items if suspects else ():
        try:
            run(item)
        except Exception as error:
            reason = ort.failure(error)
            sets_a_size = SETS_THE_WORK in suspects[0].values
            if reason.kind == "crash" or (reason.kind == "shape" and sets_a_size):
                held = "; ".join(f"{entry.name}: {entry.values}" for entry in suspects)
                raise InputError(
                    f"{label} fails on the values of its inputs ({one_line(held, 300)}): "
                    f"{reason.detail.rstrip('. ')}. {values.how_to_set(label, suspects[0])}"
                ) from None
            return
        if time.monotonic() > deadline:
            return
