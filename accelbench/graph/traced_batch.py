"""Find the one batch at which a model runs, where it is declared free and batch 1 fails.

An export traced at batch 8 keeps that 8 in its constants, whatever its inputs are declared to be.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from accelbench.graph import tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.walk import attribute, operand
from accelbench.measure import feeds
from accelbench.measure.feeds import Tensors
from accelbench.report import ModelInput

_LARGEST = 64  # A try at a larger size that is no batch could fill a board's memory.
_MOST_TRIES = 6


def find(
    model: onnx.ModelProto,
    inputs: Sequence[ModelInput],
    items: Sequence[Tensors],
    run: Callable[[Tensors], Tensors],
) -> int | None:
    """The constants suggest it, and `run` shows it."""
    axes = {entry.name: entry.batch_axis for entry in inputs}

    def outputs(batch: int) -> Tensors | None:
        try:
            return run(feeds.stack(items, [row % len(items) for row in range(batch)], axes))
        except Exception:  # The sweep meets the same failure, and reports it.
            return None

    if not (suspects := _suspects(model)) or outputs(1) is not None:
        return None
    for batch in suspects[:_MOST_TRIES]:
        if (found := outputs(batch)) is not None:
            # Several items of a wrong --shape can add up to one of the right size.
            has_rows = any(batch in one.shape for one in found.values())
            return batch if has_rows and outputs(2 * batch) is None else None
    return None


def _suspects(model: onnx.ModelProto) -> list[int]:
    stored = tensors.stored(model.graph)
    sizes: set[int] = set()
    for node in model.graph.node:
        if node.op_type in ("Reshape", "Expand") and operand(node, 1) in stored:
            if (shape := tensors.values(stored[node.input[1]])) is not None:
                sizes.update(map(int, shape.flat[:1]))
        elif node.op_type == "Concat":  # Such as a class token, repeated for each row.
            sizes.update(
                size for name in node.input if name in stored for size in stored[name].dims[:1]
            )
        elif node.op_type in walk.RECURRENT and operand(node, 5) in stored:
            axis = 0 if attribute(node, "layout") else 1
            sizes.update(stored[node.input[5]].dims[axis : axis + 1])
    return sorted(size for size in sizes if 1 < size <= _LARGEST)
