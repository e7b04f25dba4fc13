"""Join a weightless graph and its seeded weights into the bytes of an ONNX file.

The onnx package would hold the model in memory several times over. Writing the framing here
takes one chunk of weights at a time, and keeps the hash independent of that package's version.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from accelbench.zoo import protobuf, weights
from accelbench.zoo.catalogue import read_shipped
from accelbench.zoo.weights import Weight

# Field numbers and one enum value of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_INITIALIZER = 5
_TENSOR_DIMS = 1
_TENSOR_DATA_TYPE = 2
_TENSOR_NAME = 8
_TENSOR_RAW_DATA = 9
_FLOAT = 1


def shipped_model(name: str) -> Iterator[bytes]:
    """The official model's file, in pieces."""
    recipe = msgspec.json.decode(read_shipped(f"data/{name}.recipe.json"), type=list[Weight])
    return assemble(name, read_shipped(f"data/{name}.graph.pb"), recipe)


def assemble(name: str, weightless: bytes, recipe: Sequence[Weight]) -> Iterator[bytes]:
    """The file in pieces, with its fields in rising order as protobuf itself writes them."""
    for field in protobuf.fields(weightless):
        if field.number == _MODEL_GRAPH:
            yield from _graph(name, field.payload, recipe)
        else:
            yield field.encoded


def _graph(name: str, weightless: bytes, recipe: Sequence[Weight]) -> Iterator[bytes]:
    fields = list(protobuf.fields(weightless))
    added = sum(len(_initializer_head(weight)) + weight.size_bytes for weight in recipe)
    yield protobuf.header(_MODEL_GRAPH, len(weightless) + added)
    yield b"".join(field.encoded for field in fields if field.number <= _GRAPH_INITIALIZER)
    for weight in recipe:
        yield _initializer_head(weight)
        yield from weights.chunks(name, weight)
    yield b"".join(field.encoded for field in fields if field.number > _GRAPH_INITIALIZER)


def _initializer_head(weight: Weight) -> bytes:
    """An initializer's record, up to where its values begin."""
    name = weight.name.encode()
    head = b"".join(
        [
            *(protobuf.integer(_TENSOR_DIMS, size) for size in weight.shape),
            protobuf.integer(_TENSOR_DATA_TYPE, _FLOAT),
            protobuf.header(_TENSOR_NAME, len(name)) + name,
            protobuf.header(_TENSOR_RAW_DATA, weight.size_bytes),
        ]
    )
    return protobuf.header(_GRAPH_INITIALIZER, len(head) + weight.size_bytes) + head
