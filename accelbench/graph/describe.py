"""What `bench inspect` shows, for an official model or a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import field
from msgspec.structs import replace

from accelbench.declaration import Declared
from accelbench.errors import InputError
from accelbench.graph.signature import FreeSizeError, at_fixed_batch, settle
from accelbench.report import NullReasons, Record
from accelbench.zoo.catalogue import Entry

if TYPE_CHECKING:
    from onnx import ModelProto

_FLOAT_BYTES = 4


class Description(Record, frozen=True, kw_only=True):
    name: str
    official: bool
    sha256: str
    size_bytes: int  # Of all its files.
    weight_bytes: int  # Of the parameters alone.
    opset: int | None
    precision: str
    parameters: int
    macs: int | None  # Null unless every node was counted.
    macs_batch: int = 1
    macs_counted: int = 0  # Over the nodes that could be: a lower bound.
    macs_uncounted: dict[str, int] = field(default_factory=dict)  # By operator and reason.
    inputs: list[Declared]
    outputs: list[Declared]
    operators: dict[str, int]
    weight_files: list[str] = field(default_factory=list)  # Beside a user's model.
    null_reasons: NullReasons


def describe_entry(entry: Entry) -> Description:
    return Description(
        name=entry.name,
        official=True,
        sha256=entry.sha256,
        size_bytes=entry.size_bytes,
        weight_bytes=_FLOAT_BYTES * entry.parameters,
        opset=entry.opset,
        precision="fp32",
        parameters=entry.parameters,
        macs=entry.macs,
        macs_counted=entry.macs,
        inputs=[
            Declared(name=one.name, dtype=one.dtype, shape=["batch", *one.shape[1:]])
            for one in entry.inputs
        ],
        outputs=[
            Declared(name=name, dtype="float32", shape=["batch", *shape[1:]])
            for name, shape in entry.outputs.items()
        ],
        operators=entry.operators,
        null_reasons={},
    )


def describe_file(
    path: Path, shapes: Mapping[str, Sequence[int]] | None = None
) -> tuple[Description, ModelProto]:
    """As `open_file`, with the MACs counted. `shapes` settles free sizes."""
    from accelbench.graph import declared, layout, macs, pinned

    description, model = open_file(path)
    reasons = {key: why for key, why in description.null_reasons.items() if key != "macs"}
    inputs = declared.inputs(model, shapes or ())
    try:
        signature = settle(
            path.name, inputs, description.outputs, shapes or {}, layout.batch_axes(model, inputs)
        )
    except FreeSizeError as error:
        return replace(description, null_reasons={**reasons, "macs": str(error)}), model
    if batch := pinned.batch(model, signature.inputs, {}):
        signature = at_fixed_batch(signature, batch)
    counted, uncounted = macs.count(model, {one.name: one.shape for one in signature.inputs})
    if uncounted:
        reasons["macs"] = _not_counted(uncounted)
    return replace(
        description,
        macs=None if uncounted else counted,
        macs_batch=signature.fixed_batch or 1,
        macs_counted=counted,
        macs_uncounted=dict(uncounted),
        null_reasons=reasons,
    ), model


def _not_counted(uncounted: Mapping[str, int]) -> str:
    by_reason: dict[str, list[str]] = {}
    for key, count in uncounted.items():
        operator, _, why = key.rpartition(": ")
        by_reason.setdefault(why, []).append(f"{count} {operator}")
    return "not counted: " + "; ".join(f"{', '.join(by_reason[why])} ({why})" for why in by_reason)


def open_file(path: Path) -> tuple[Description, ModelProto]:
    """All but the MACs, which are slow to count, and the flattened graph without its weights."""
    # Imported here so that listing and describing official models needs no NumPy or protobuf.
    from accelbench.graph import census, declared, external, file, flatten

    model = file.read_model(path)
    files = [path, *external.weight_files(path, model)]
    weights = census.weights(model)
    try:
        if len(files) > 1:
            external.read_small(path, model)
        size_bytes = sum(part.stat().st_size for part in files)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check it.") from None
    model = flatten.flatten(model, str(path))
    reasons = {"macs": "they were not asked for"}
    if (opset := census.opset(model)) is None:
        reasons["opset"] = "the model uses no standard operator set"
    description = Description(
        name=path.stem,
        official=False,
        sha256=file.model_hash(files),
        size_bytes=size_bytes,
        weight_bytes=weights.size_bytes,
        opset=opset,
        precision=census.precision(model),
        parameters=weights.parameters,
        macs=None,
        inputs=declared.inputs(model),
        outputs=declared.outputs(model),
        operators=census.operators(model),
        weight_files=[str(part.relative_to(path.parent)) for part in files[1:]],
        null_reasons=reasons,
    )
    return description, model
