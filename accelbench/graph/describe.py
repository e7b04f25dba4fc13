"""What `bench inspect` shows, for an official model or a file."""

from __future__ import annotations

from pathlib import Path

from accelbench.graph.signature import Declared
from accelbench.report import NullReasons, Record
from accelbench.zoo.catalogue import Entry


class Description(Record, frozen=True, kw_only=True):
    name: str
    official: bool
    sha256: str
    size_bytes: int
    opset: int | None
    precision: str
    parameters: int
    macs: int | None
    inputs: list[Declared]
    outputs: list[Declared]
    operators: dict[str, int]
    null_reasons: NullReasons


def describe_entry(entry: Entry) -> Description:
    return Description(
        name=entry.name,
        official=True,
        sha256=entry.sha256,
        size_bytes=entry.size_bytes,
        opset=entry.opset,
        precision="fp32",
        parameters=entry.parameters,
        macs=entry.macs,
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


def describe_file(path: Path) -> tuple[Description, dict[str, int]]:
    """Also the size of the table that each input indexes, while the graph is in memory."""
    # Imported here so that listing and describing official models needs no NumPy or protobuf.
    from accelbench.graph import census, declared, file, values

    model = file.read_model(path)
    reasons = {"macs": "counted for official models only"}
    if (opset := census.opset(model)) is None:
        reasons["opset"] = "the model uses no standard operator set"
    description = Description(
        name=path.stem,
        official=False,
        sha256=file.model_hash(path, model),
        size_bytes=sum(part.stat().st_size for part in (path, *file.weight_files(path, model))),
        opset=opset,
        precision=census.precision(model),
        parameters=census.parameters(model),
        macs=None,
        inputs=declared.inputs(model),
        outputs=declared.outputs(model),
        operators=census.operators(model),
        null_reasons=reasons,
    )
    return description, values.table_rows(model)
