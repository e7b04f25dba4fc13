"""Open a user's ONNX file, or say what it is instead."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from accelbench.errors import InputError
from accelbench.graph import foreign, lookalikes, skeleton, walk
from accelbench.graph.schema import onnx
from accelbench.zoo.digests import files_hash

_PROTOBUF_LIMIT = 2**31
_WEIGHT_SUFFIXES = (".onnx_data", ".data", ".bin", ".weights", ".weight")


def read_model(path: Path) -> onnx.ModelProto:
    """The graph, without the values of its weights."""
    model, needed = onnx.ModelProto(), 0
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(lookalikes.HEAD_BYTES)
            file.seek(0)
            if size < _PROTOBUF_LIMIT:
                model = skeleton.parse(file, size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    except skeleton.CutShortError as error:
        needed = error.needed_bytes * head.startswith(b"\x08")  # The IR version comes first.
    except DecodeError:
        pass
    if not model.graph.output:
        what = (
            _convertible(path, head)
            or lookalikes.identify(head)
            or _damage(path, size, needed, model)
        )
        raise InputError(f"{path} is not an ONNX model: it is {what}.")
    if not _has_text_names(model):
        raise InputError(f"{path} is damaged: a name in it is not UTF-8. Copy or export it again.")
    return model


def model_hash(files: Sequence[Path]) -> str:
    """The hash of one file, or of a model and its external weights."""
    try:
        return files_hash(files)
    except OSError as error:
        path = error.filename or files[0]
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None


def _convertible(path: Path, head: bytes) -> str | None:
    suffix = path.suffix.lower()
    own = (one for one in foreign.KNOWN if suffix == one.weights or one.is_graph(path, head))
    if lookalikes.placeholder(head) or (format := next(own, None)) is None:
        return None
    return f"a {format.name} model. Convert it with `bench convert {shlex.quote(str(path))}`"


def _damage(path: Path, size: int, needed: int, model: onnx.ModelProto) -> str:
    if model.graph.node:
        return "a graph with no outputs. Export it again"
    if path.suffix.lower() in _WEIGHT_SUFFIXES:
        return "probably a model's weights. Give the .onnx file that lies beside it"
    if size >= _PROTOBUF_LIMIT:
        return "too large, as those are under 2 GB. Give the .onnx file, not its weights"
    if needed:
        return f"cut short, at {size:,} of {needed:,} bytes or more. Copy or download it again"
    return "cut short, damaged or of another format. Copy it again, or export it to ONNX"


def _has_text_names(model: onnx.ModelProto) -> bool:
    """Protobuf hands over text that is not UTF-8 as bytes."""
    names: list[object] = [one.domain for one in model.opset_import]
    for graph in walk.graphs(model.graph):
        names += walk.stored_names(graph)
        names += (value.name for value in (*graph.input, *graph.output, *graph.value_info))
    for node in walk.every_node(model):
        names += (node.op_type, node.domain, *node.input, *node.output)
    return all(isinstance(name, str) for name in names)
