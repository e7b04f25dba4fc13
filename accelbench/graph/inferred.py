"""Types and shapes by ONNX's own inference, which needs no size to be settled."""

from __future__ import annotations

from typing import NamedTuple

from accelbench.declaration import Dimension
from accelbench.graph import declared, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.size_names import INVENTED


class Inferred(NamedTuple):
    dtype: str | None = None
    shape: list[Dimension] | None = None


def of_tensors(model: onnx.ModelProto) -> dict[str, Inferred]:
    """For a flattened model, with those of its subgraphs. What is not known is left out."""
    from onnx import checker, shape_inference

    try:
        main = shape_inference.infer_shapes(model).graph
    except (shape_inference.InferenceError, checker.ValidationError, ValueError):
        main = model.graph
    holder = onnx.ModelProto()
    stored: dict[str, onnx.TensorProto] = {}
    for graph in walk.graphs(main):
        holder.graph.output.extend([*graph.value_info, *graph.output, *graph.input])
        stored |= tensors.stored(graph)
    found = {
        name: Inferred(tensors.type_name(one.data_type), list(one.dims))
        for name, one in stored.items()
    }
    for entry in declared.outputs(holder):
        if entry.dtype not in ("unknown", "undefined"):
            shape = entry.shape and ["?" if INVENTED.search(str(n)) else n for n in entry.shape]
            found[entry.name] = Inferred(entry.dtype, shape)
    return found
