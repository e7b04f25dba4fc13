"""A model's inputs and outputs, as its file declares them."""

from __future__ import annotations

from accelbench.graph.schema import onnx
from accelbench.graph.signature import Declared, Dimension


def inputs(model: onnx.ModelProto) -> list[Declared]:
    """Those that must be fed. Old exporters list the weights as inputs too."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [_declared(value) for value in model.graph.input if value.name not in stored]


def outputs(model: onnx.ModelProto) -> list[Declared]:
    return [_declared(value) for value in model.graph.output]


def _declared(value: onnx.ValueInfoProto) -> Declared:
    tensor = value.type.tensor_type
    if not value.type.HasField("tensor_type"):
        kind = (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
        return Declared(name=value.name, dtype=kind, shape=None)
    shape = [_dimension(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return Declared(name=value.name, dtype=_dtype(tensor.elem_type), shape=shape)


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> Dimension:
    """Exporters write a free size as a name, as nothing, or as -1."""
    if dim.HasField("dim_value") and dim.dim_value > 0:
        return int(dim.dim_value)
    return "?" if dim.dim_param in ("", "-1", "None") else str(dim.dim_param)


def _dtype(code: int) -> str:
    try:
        name = str(onnx.TensorProto.DataType.Name(code)).lower()
    except ValueError:
        return "unknown"
    return {"float": "float32", "double": "float64"}.get(name, name)
