"""Element types, and the size and values of a stored tensor."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelbench.graph import narrow
from accelbench.graph.schema import onnx

FLOATS = {"float16", "float32", "float64"}
INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_TYPED_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}


def type_name(code: int) -> str:
    try:
        name = str(onnx.TensorProto.DataType.Name(code)).lower()
    except ValueError:
        return "unknown"
    return {"float": "float32", "double": "float64"}.get(name, name)


def carrier(dtype: str) -> str | None:
    """The NumPy type that holds an input's values, or None if it cannot be fed."""
    if dtype in narrow.TYPES:
        return narrow.carrier(dtype)
    return {"string": "str"}.get(dtype, dtype if dtype in {*FLOATS, *INTEGERS, "bool"} else None)


def limits(dtype: str) -> tuple[float, float]:
    """The least and the greatest value of a numeric type."""
    if dtype == "bool":
        return 0, 1
    if "float" not in dtype:
        count = 2 ** int(dtype.rpartition("t")[2])
        return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)
    if dtype in FLOATS:
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    import ml_dtypes

    known = ml_dtypes.finfo(narrow.dtype(dtype))  # type: ignore[no-untyped-call]
    return float(known.min), float(known.max)


def size_bytes(tensor: onnx.TensorProto) -> int:
    bits = re.search(r"\d+", type_name(tensor.data_type))
    return (math.prod(tensor.dims) * (int(bits[0]) if bits else 8) + 7) // 8


def values(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    """None where they were left in the file, or are of a type that NumPy lacks."""
    dtype = type_name(tensor.data_type)
    if dtype not in {*FLOATS, *INTEGERS, "bool"}:
        return None
    try:
        if tensor.raw_data:
            flat = np.frombuffer(tensor.raw_data, dtype)
        else:
            listed = getattr(tensor, _TYPED_FIELDS.get(dtype, "int32_data"))
            flat = np.array(listed, "uint16" if dtype == "float16" else dtype).view(dtype)
        return flat.reshape(tuple(tensor.dims))
    except (ValueError, OverflowError):
        return None


def constant(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """What a Constant node holds, in whichever attribute. A sparse one comes without values."""
    make = onnx.TensorProto
    for one in node.attribute:
        if one.name == "value":
            return one.t
        if one.name == "sparse_value":
            return make(dims=one.sparse_tensor.dims, data_type=one.sparse_tensor.values.data_type)
        if one.name == "value_int":
            return make(data_type=make.INT64, int64_data=[one.i])
        if one.name == "value_ints":
            return make(dims=[len(one.ints)], data_type=make.INT64, int64_data=one.ints)
        if one.name == "value_float":
            return make(data_type=make.FLOAT, float_data=[one.f])
        if one.name == "value_floats":
            return make(dims=[len(one.floats)], data_type=make.FLOAT, float_data=one.floats)
    return None


def stored(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """This graph's initializers and constants by name, without its subgraphs'."""
    found = {tensor.name: tensor for tensor in graph.initializer}
    for sparse in graph.sparse_initializer:
        dense = onnx.TensorProto(dims=sparse.dims, data_type=sparse.values.data_type)
        found[sparse.values.name] = dense
    for node in graph.node:
        if node.op_type == "Constant" and node.output and (tensor := constant(node)) is not None:
            found[node.output[0]] = tensor
    return found
