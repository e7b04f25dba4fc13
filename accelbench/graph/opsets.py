"""The operator sets that a model imports."""

from __future__ import annotations

from accelbench.graph import walk
from accelbench.graph.schema import onnx


def drop_unused(model: onnx.ModelProto) -> None:
    """A runtime refuses a version newer than it knows, even of a domain that no node is in."""
    used = {"", "ai.onnx", *(node.domain for node in walk.every_node(model))}
    for index in reversed(range(len(model.opset_import))):
        if model.opset_import[index].domain not in used:
            del model.opset_import[index]
