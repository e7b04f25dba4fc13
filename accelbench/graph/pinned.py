"""Find a batch that is declared free, and that the graph fixes without failing on any other.

A traced export can resize to a constant size, batch included, or take only `images[0]`. At another
batch it then does the same work, and its throughput would seem to grow with the batch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from accelbench.graph import tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.walk import attribute, operand
from accelbench.report import ModelInput

_KEEPS_ROWS = {"Identity", "Cast", "Add", "Sub", "Mul", "Div"}
_MOST_ROWS = 1024  # A Slice that ends beyond this means "to the end".


def batch(
    model: onnx.ModelProto, inputs: Sequence[ModelInput], configured: Mapping[str, Sequence[Any]]
) -> int | None:
    stored = tensors.stored(model.graph)
    plain = {entry.name for entry in inputs if entry.batch_axis is None}

    def numbers(name: str) -> list[int]:
        if name in plain:
            return [one for one in configured.get(name, ()) if isinstance(one, int)] or [1]
        values = tensors.values(stored[name]) if name in stored else None
        return values.ravel().tolist() if values is not None and values.dtype.kind == "i" else []

    unchanged = {entry.name for entry in inputs if entry.batch_axis == 0}
    whole = {entry.name for entry in inputs} - plain  # Tensors that every row has a part in.
    rows = 0
    for node in model.graph.node:
        first = operand(node, 0)
        if node.op_type == "Resize" and first in whole and attribute(node, "axes") is None:
            if (sizes := numbers(operand(node, 3))) and 0 < sizes[0] <= _MOST_ROWS:
                return sizes[0]
        elif first in unchanged and plain.isdisjoint(node.input):
            if taken := _rows_taken(node, [numbers(name) for name in node.input[1:]]):
                rows = max(rows, taken)
                continue
            if node.op_type in _KEEPS_ROWS and operand(node, 1) in (
                "",
                *stored.keys() & node.input,
            ):
                unchanged.update(node.output)
        if node.op_type not in ("Shape", "Size") and not whole.isdisjoint(walk.reads(node)):
            whole.update(filter(None, node.output))
    return rows if rows and whole.isdisjoint(one.name for one in model.graph.output) else None


def _rows_taken(node: onnx.NodeProto, operands: Sequence[Sequence[int]]) -> int:
    """How many first rows a Gather or a Slice with constant operands needs. 0 for other nodes."""
    if node.op_type == "Gather" and not attribute(node, "axis") and operands and operands[0]:
        end = max(operands[0]) + 1
    elif node.op_type == "Slice" and len(operands) > 2 and operands[2] == [0] and operands[1]:
        end = operands[1][0]
    else:
        return 0
    return end if 0 < end <= _MOST_ROWS else 0
