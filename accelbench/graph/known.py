"""What can be known of a graph's tensors before it runs, worked out no further than is asked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from accelbench.graph import declared, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.report import ModelInput

if TYPE_CHECKING:
    from accelbench.graph.shapes import Shapes

_KEEPS_SHAPE = {"Cast", "DequantizeLinear", "Identity", "QuantizeLinear"}


class Known:
    """Most questions are about stored tensors. The rest start shape inference, which is slow."""

    def __init__(self, model: onnx.ModelProto, inputs: Sequence[ModelInput]) -> None:
        self._model = model
        self._inputs = {entry.name: entry.shape for entry in inputs}
        self._named = declared.named_sizes(model, self._inputs)
        graphs = list(walk.graphs(model.graph))
        self._stated = {one.name: one for g in graphs for one in (*g.value_info, *g.output)}
        self._stored = {
            name: tensor
            for graph in graphs
            for name, tensor in tensors.stored(graph).items()
            if name not in self._inputs
        }
        self._dims = {name: tuple(tensor.dims) for name, tensor in self._stored.items()}
        self._dims |= {name: tuple(shape) for name, shape in self._inputs.items()}
        for node in walk.nodes(model.graph):
            if node.op_type in _KEEPS_SHAPE and node.output and walk.operand(node, 0) in self._dims:
                self._dims[node.output[0]] = self._dims[node.input[0]]

    def dims(self, name: str) -> tuple[int, ...] | None:
        """At batch 1, or at the model's fixed batch."""
        return self._dims[name] if name in self._dims else self._inferred.dims.get(name)

    def values(self, name: str) -> NDArray[Any] | None:
        if not name or name in self._inputs:
            return None
        if name in self._stored:
            return tensors.values(self._stored[name])
        return self._inferred.values.get(name)

    def stated(self, name: str) -> list[int | None] | None:
        """The shape that the file declares for a computed tensor, with None for a free size."""
        return declared.sizes(self._stated[name], self._named) if name in self._stated else None

    @cached_property
    def _inferred(self) -> Shapes:
        from accelbench.graph.shapes import Shapes

        return Shapes(self._model, self._inputs)
