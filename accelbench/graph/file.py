"""Open a user's ONNX file, or say what it is instead."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message

from accelbench.errors import InputError, one_line
from accelbench.graph.schema import onnx

_PROTOBUF_LIMIT = 2**31
_LOOKALIKES = (
    ((b"<!doctype", b"<html", b"<?xml"), "a web page. Download the file itself, not its page"),
    ((b"version https://git-lfs",), "a Git LFS pointer. Run: git lfs pull"),
    ((b"pk\x03\x04",), "a zip archive or a PyTorch checkpoint. Unpack it, or export it to ONNX"),
    ((b"\x1f\x8b", b"\xfd7zxz"), "a compressed archive. Unpack it"),
)


def read_model(path: Path) -> onnx.ModelProto:
    """The graph, without its external weights."""
    try:
        if path.stat().st_size >= _PROTOBUF_LIMIT:
            raise InputError(
                f"{path} is not an ONNX model: those are under 2 GB. "
                "Give the .onnx file, not its weights."
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = None
    if model is None or not model.graph.output:
        raise InputError(f"{path} is not an ONNX model: it is {_what_it_is(data)}.")
    return model


def model_hash(path: Path, model: onnx.ModelProto) -> str:
    """The file's SHA-256. With external weights, that of all the files' digests, one a line."""
    digests = [file_hash(file) for file in (path, *weight_files(path, model))]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(f"{digest}\n" for digest in digests).encode()).hexdigest()


def weight_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    locations = {
        entry.value
        for tensor in _every_tensor(model)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for location in locations:
        name = one_line(str(location), 100)
        if not _stays_inside(location):
            raise InputError(
                f"{path} keeps weights outside its folder, in {name}. "
                "Export it again with the weights beside the model."
            )
        if not (path.parent / location).is_file():
            raise InputError(
                f"{path} keeps its weights in {name}, which is missing. Copy it beside the model."
            )
    return [path.parent / location for location in sorted(locations)]


def _stays_inside(location: str | bytes) -> bool:
    """Protobuf hands over text that is not UTF-8 as bytes."""
    if isinstance(location, bytes) or "\0" in location:
        return False
    return not Path(location).is_absolute() and ".." not in Path(location).parts


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and every branch or loop body within it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
                yield from graphs(inner)


def nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return (node for inner in graphs(graph) for node in inner.node)


def stored_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    for inner in graphs(graph):
        yield from inner.initializer
    for node in nodes(graph):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _every_tensor(message: Message) -> Iterator[Any]:
    """Wherever the schema allows one: sparse ones, lists of them and functions' bodies too."""
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        for inner in [value] if isinstance(value, Message) else value:
            if field.message_type.name == "TensorProto":
                yield inner
            else:
                yield from _every_tensor(inner)


def _what_it_is(data: bytes) -> str:
    start = data[:64].lstrip(b"\xef\xbb\xbf \r\n").lower()
    if not data:
        return "empty. Copy or download it again"
    for prefixes, description in _LOOKALIKES:
        if start.startswith(prefixes):
            return description
    return "cut short, damaged or of another format. Copy it again, or export it to ONNX"


def file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    return digest.hexdigest()
