"""The official models and what is known of each without opening it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import resources
from typing import Literal

import msgspec
from msgspec.structs import replace

from accelbench.errors import InputError
from accelbench.job import ModelRequest
from accelbench.report import Figures, Model, ModelInput, Record, Weights


class Probe(Record, frozen=True, kw_only=True, omit_defaults=True):
    """How an input's values are drawn."""

    kind: Literal["image", "spectrogram", "embeddings", "tokens", "mask"]
    # The rest are for tokens: the range of ordinary ids, and the special ones that a model has.
    low: int = 0
    high: int = 0
    first: int | None = None
    last: int | None = None
    padding: int | None = None


class Checkpoint(Record, frozen=True, kw_only=True):
    """A publisher's `model.safetensors` on the Hugging Face Hub."""

    repository: str
    revision: str
    sha256: str
    size_bytes: int


class Published(Record, frozen=True, kw_only=True):
    checkpoint: Checkpoint
    sha256: str  # Of the ONNX file that is built from it.


class Facts(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What the exporter records of a model. Shapes and `macs` are at batch 1."""

    name: str
    tier: str
    domain: str
    task: str
    sha256: str
    size_bytes: int
    parameters: int  # The weights in the file, without constants such as masks.
    macs: int
    opset: int
    operators: dict[str, int]
    inputs: list[ModelInput]
    probes: dict[str, Probe]
    outputs: dict[str, list[int]]  # The batch is axis 0.
    data_file: str | None = None  # Where the weights are, if protobuf cannot hold them.
    prefill_tokens: int | None = None  # In each item of a language model.
    published: Published | None = None


class Entry(Facts, frozen=True, kw_only=True):
    """An official model with one kind of weights, and the values that its score is relative to."""

    reference: Figures
    reference_description: str  # Where those came from.
    weights: Weights = "seeded"

    @property
    def label(self) -> str:
        return self.name if self.weights == "seeded" else f"{self.name} (published)"

    @property
    def model(self) -> Model:
        """As a report describes it."""
        return Model(
            name=self.name,
            sha256=self.sha256,
            weights=self.weights,
            inputs=self.inputs,
            prefill_tokens=self.prefill_tokens,
        )


class _ReferenceValues(msgspec.Struct, frozen=True):
    """Those that were measured on one machine."""

    description: str
    models: dict[str, Figures]


@functools.cache
def entries() -> Sequence[Entry]:
    """With seeded weights, from the quickest tier to the slowest."""
    sets = msgspec.json.decode(read_shipped("reference_values.json"), type=list[_ReferenceValues])
    values = {name: one for one in sets for name in one.models}
    return [
        Entry(
            **msgspec.structs.asdict(facts),
            reference=values[facts.name].models[facts.name],
            reference_description=values[facts.name].description,
        )
        for facts in msgspec.json.decode(read_shipped("catalogue.json"), type=list[Facts])
    ]


def find(name: str) -> Entry | None:
    """The model of that name, whatever its letter case and its `-`, `_` and `.`."""
    wanted = _bare(name)
    return next((entry for entry in entries() if _bare(entry.name) == wanted), None)


def variants(entry: Entry) -> dict[str, Entry]:
    """A seeded entry with each kind of weights that it has."""
    found = {"seeded": entry}
    if entry.published:
        found["published"] = replace(entry, weights="published", sha256=entry.published.sha256)
    return found


def with_weights(entry: Entry, weights: Weights) -> Entry:
    if variant := variants(entry).get(weights):
        return variant
    others = ", ".join(other.name for other in entries() if other.published)
    raise InputError(
        f"{entry.name} has seeded weights only. --weights published is for these: {others}."
    )


def requested(request: ModelRequest) -> Entry | None:
    entry = None if request.path else find(request.name)
    return entry and with_weights(entry, request.weights)


def group(name: str) -> list[Entry]:
    """The models of a tier, or `all` of them. Empty for any other name."""
    return [entry for entry in entries() if _bare(name) in ("all", _bare(entry.tier))]


def read_shipped(path: str) -> bytes:
    """A file of the `models` folder, wherever the package is installed."""
    return resources.files("accelbench.models").joinpath(path).read_bytes()


def _bare(name: str) -> str:
    return "".join(char for char in name.lower() if char not in "-_.")
