"""Join a weightless graph and its weights into the bytes of an ONNX file.

The onnx package would hold the model in memory several times over. Writing the framing here
takes one chunk of weights at a time, and keeps the hash independent of that package's version.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from accelbench.zoo import protobuf
from accelbench.zoo.catalogue import read_shipped
from accelbench.zoo.weights import Weight

Values = Callable[[Weight], Iterable[bytes]]  # A weight's little-endian bytes, in pieces.

# Field numbers and enum values of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_INITIALIZER = 5
_TENSOR_DIMS = 1
_TENSOR_DATA_TYPE = 2
_TENSOR_NAME = 8
_TENSOR_RAW_DATA = 9
_TENSOR_EXTERNAL_DATA = 13
_TENSOR_DATA_LOCATION = 14
_ENTRY_KEY = 1
_ENTRY_VALUE = 2
_FLOAT = 1
_EXTERNAL = 1

_PAGE = 4096  # A runtime can map a weight that begins on a page.


def shipped(name: str) -> tuple[bytes, list[Weight]]:
    """An official model's weightless graph and its recipe."""
    recipe = msgspec.json.decode(read_shipped(f"data/{name}.recipe.json"), type=list[Weight])
    return read_shipped(f"data/{name}.graph.pb"), recipe


def assemble(
    weightless: bytes, recipe: Sequence[Weight], values: Values, data_file: str | None
) -> list[Iterator[bytes]]:
    """The pieces of the model's file and, if it has a `data_file`, of that."""
    if data_file is None:
        size = sum(len(_inline_head(weight)) + weight.size_bytes for weight in recipe)
        return [_model(weightless, _inline(recipe, values), size)]
    pointers = b"".join(_pointers(recipe, data_file))
    return [_model(weightless, [pointers], len(pointers)), _data(recipe, values)]


def _model(weightless: bytes, initializers: Iterable[bytes], size: int) -> Iterator[bytes]:
    """With its fields in rising order, as protobuf itself writes them."""
    for field in protobuf.fields(weightless):
        if field.number != _MODEL_GRAPH:
            yield field.encoded
            continue
        graph = list(protobuf.fields(field.payload))
        yield protobuf.header(_MODEL_GRAPH, len(field.payload) + size)
        yield b"".join(part.encoded for part in graph if part.number <= _GRAPH_INITIALIZER)
        yield from initializers
        yield b"".join(part.encoded for part in graph if part.number > _GRAPH_INITIALIZER)


def _inline(recipe: Sequence[Weight], values: Values) -> Iterator[bytes]:
    for weight in recipe:
        yield _inline_head(weight)
        yield from values(weight)


def _inline_head(weight: Weight) -> bytes:
    """An initializer's record, up to where its values begin."""
    head = _description(weight) + protobuf.header(_TENSOR_RAW_DATA, weight.size_bytes)
    return protobuf.header(_GRAPH_INITIALIZER, len(head) + weight.size_bytes) + head


def _pointers(recipe: Sequence[Weight], data_file: str) -> Iterator[bytes]:
    offset = 0
    for weight in recipe:
        record = _description(weight)
        place = {"location": data_file, "offset": offset, "length": weight.size_bytes}
        for key, value in place.items():
            entry = protobuf.nested(_ENTRY_KEY, key.encode())
            entry += protobuf.nested(_ENTRY_VALUE, str(value).encode())
            record += protobuf.nested(_TENSOR_EXTERNAL_DATA, entry)
        record += protobuf.integer(_TENSOR_DATA_LOCATION, _EXTERNAL)
        yield protobuf.nested(_GRAPH_INITIALIZER, record)
        offset += weight.size_bytes + _padding(weight)


def _data(recipe: Sequence[Weight], values: Values) -> Iterator[bytes]:
    for weight in recipe:
        yield from values(weight)
        yield bytes(_padding(weight))


def _padding(weight: Weight) -> int:
    return -weight.size_bytes % _PAGE


def _description(weight: Weight) -> bytes:
    return b"".join(
        [
            *(protobuf.integer(_TENSOR_DIMS, size) for size in weight.shape),
            protobuf.integer(_TENSOR_DATA_TYPE, _FLOAT),
            protobuf.nested(_TENSOR_NAME, weight.name.encode()),
        ]
    )
