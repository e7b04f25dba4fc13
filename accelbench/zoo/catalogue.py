"""The official models and what is known of each without opening it."""

from __future__ import annotations

import functools
from importlib import resources

import msgspec

from accelbench.report import Figures, ModelInput


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """What the exporter records of a model. Shapes and `macs` are at batch 1."""

    name: str
    tier: str
    domain: str
    task: str
    sha256: str
    size_bytes: int
    parameters: int  # Every initializer element in the file.
    macs: int
    opset: int
    operators: dict[str, int]
    inputs: list[ModelInput]
    outputs: dict[str, list[int]]  # The batch is axis 0.


class Entry(Facts, frozen=True, kw_only=True):
    """An official model, with the values that its score is relative to."""

    reference: Figures


class _ReferenceValues(msgspec.Struct, frozen=True):
    description: str
    models: dict[str, Figures]


def entries() -> list[Entry]:
    references = _reference_values().models
    return [
        Entry(**msgspec.structs.asdict(facts), reference=references[facts.name])
        for facts in msgspec.json.decode(read_shipped("catalogue.json"), type=list[Facts])
    ]


def find(name: str) -> Entry | None:
    """The model of that name, whatever its letter case and its `-`, `_` and `.`."""
    wanted = _bare(name)
    return next((entry for entry in entries() if _bare(entry.name) == wanted), None)


def group(name: str) -> list[Entry]:
    """The models of a tier, or `all` of them. Empty for any other name."""
    return [entry for entry in entries() if _bare(name) in ("all", _bare(entry.tier))]


def reference_description() -> str:
    """Where the reference values came from."""
    return _reference_values().description


def read_shipped(path: str) -> bytes:
    """A file of the `models` folder, wherever the package is installed."""
    return resources.files("accelbench.models").joinpath(path).read_bytes()


@functools.cache
def _reference_values() -> _ReferenceValues:
    return msgspec.json.decode(read_shipped("reference_values.json"), type=_ReferenceValues)


def _bare(name: str) -> str:
    return "".join(char for char in name.lower() if char not in "-_.")
