"""Small models that run a device at its best, in a graph's precision. It needs onnx.

Those that multiply take and give one number a row, so that no transfer is in their time.
"""

from __future__ import annotations

import hashlib
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from accelbench.diagnosis.operators.planned import Calibration, Calibrations
from accelbench.graph.schema import onnx
from accelbench.host import files
from accelbench.host.headroom import MB, Headroom

_LAYERS = 6
_TINY_OPERATORS = 200
_ROW = 2**13  # Elements of each input of the model that adds.
_OPSET, _IR_VERSION = 13, 7
_FLOATS = {"fp16": "float16", "bf16": "float16", "fp64": "float64"}
_QUANTISED = ("int8", "int4", "fp8")
_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_BEYOND_CACHES = 4


def write(folder: Path, of_graph: str, *, streams: bool) -> Calibrations:
    """A precision that has no model of its own gets the nearest one's."""
    dtype, is_quantised = _FLOATS.get(of_graph, "float32"), of_graph in _QUANTISED
    cache = _largest_cache_bytes()
    # A runtime may hold three copies of a weight while it loads.
    room = min(Headroom().available() // 8, shutil.disk_usage(folder).free // 4)
    largest = min(max(_BEYOND_CACHES * (cache or 0), 64 * MB), 256 * MB, room)
    products = [
        _products(folder, operator, _Builder(dtype, is_quantised))
        for operator in ("MatMul", "Conv")
    ]
    return Calibrations(
        precision=products[0].precision,
        products=products,
        adding=_adding(folder),
        streaming=_streaming(folder, largest) if streams else None,
        largest_bytes=largest,
        outgrows_caches=largest >= 2 * cache if cache else None,
        one=_tiny(folder, 1),
        many=_tiny(folder, 1 + _TINY_OPERATORS),
    )


class _Builder:
    def __init__(self, dtype: str = "float32", is_quantised: bool = False) -> None:
        self.dtype, self.is_quantised = dtype, is_quantised
        self._nodes: list[onnx.NodeProto] = []
        self._stored: list[onnx.TensorProto] = []

    def constant(self, values: NDArray[Any]) -> str:
        self._stored.append(numpy_helper.from_array(values, f"w{len(self._stored)}"))
        return str(self._stored[-1].name)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, values: NDArray[Any]) -> str:
        if not self.is_quantised:
            return self.constant(values.astype(self.dtype))
        scale = np.float32(np.abs(values).max() / 63)
        codes = self.constant(np.rint(values / scale).astype(np.int8))
        terms = self.constant(np.array(scale)), self.constant(np.array(0, np.int8))
        return self.node("DequantizeLinear", codes, *terms)

    def rounded(self, value: str) -> str:
        if not self.is_quantised:
            return value
        terms = self.constant(np.array(1 / 64, np.float32)), self.constant(np.array(0, np.uint8))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", value, *terms), *terms)

    def save(
        self, path: Path, inputs: dict[str, list[int]], output: list[int], work: int
    ) -> Calibration:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        self._nodes[-1].output[0] = "y"
        *taken, given = (
            helper.make_tensor_value_info(name, element, ["batch", *shape[1:]])
            for name, shape in (*inputs.items(), ("y", output))
        )
        graph = helper.make_graph(self._nodes, path.stem, taken, [given], self._stored)
        self._stored.clear()
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        del graph
        path.write_bytes(encoded := model.SerializeToString())
        return Calibration(
            path=str(path),
            sha256=hashlib.sha256(encoded).hexdigest(),
            precision="int8" if self.is_quantised else self.dtype.replace("float", "fp"),
            dtype=self.dtype,
            inputs=inputs,
            output=output,
            work=work,
        )


def _products(folder: Path, operator: str, built: _Builder) -> Calibration:
    """Positive weights that average their inputs keep every value near 1, and none denormal."""
    random = np.random.default_rng(0)
    is_conv = operator == "Conv"
    item, weight = ((128, 28, 28), (128, 128, 3, 3)) if is_conv else ((192, 512), (512, 512))
    terms, ends = math.prod(weight[1:]), [1] * (1 + len(item))
    start = built.constant(random.random((1, *item)).astype(built.dtype))
    value = built.rounded(built.node("Add", "x", start))
    for _ in range(_LAYERS):
        own = built.weight(random.random(weight) * 2 / terms)
        value = built.node(operator, value, own, **({"pads": [1] * 4} if is_conv else {}))
        # Either stands between the layers, or an optimiser could multiply their weights together.
        value = built.rounded(value) if built.is_quantised else built.node("Relu", value)
    built.node("ReduceMean", value, axes=list(range(1, len(ends))))
    path, work = folder / f"{operator.lower()}.onnx", _LAYERS * math.prod(item) * terms
    return built.save(path, {"x": ends}, ends, work)


def _adding(folder: Path) -> Calibration:
    """One operator, since a runtime would fuse a chain and move far fewer bytes."""
    built, shape = _Builder(), [1, _ROW]
    built.node("Add", "a", "b")
    return built.save(folder / "add.onnx", {"a": shape, "b": shape}, shape, 3 * 4 * _ROW)


def _streaming(folder: Path, size_bytes: int) -> Calibration:
    built, terms = _Builder(), 1024
    columns = max(1, size_bytes // (4 * terms * 64)) * 64
    weight = np.random.default_rng(0).random((terms, columns), np.float32)
    product = built.node("MatMul", "x", built.constant(weight))
    del weight
    built.node("ReduceMean", product, axes=[1])
    return built.save(folder / "stream.onnx", {"x": [1, terms]}, [1, 1], 4 * terms * columns)


def _tiny(folder: Path, count: int) -> Calibration:
    """No runtime fuses one Softmax into the next."""
    built, value = _Builder(), "x"
    for _ in range(count):
        value = built.node("Softmax", value, axis=1)
    return built.save(folder / f"tiny-{count}.onnx", {"x": [1, 4]}, [1, 4], count)


def _largest_cache_bytes() -> int | None:
    sizes = (files.read_optional(path).removesuffix("K") for path in _CACHES.glob("index*/size"))
    return max((1024 * int(size) for size in sizes if size.isdigit()), default=None)
