"""Each layer's time over many calls, from OpenVINO's counters."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from accelbench.backend_findings import Executed, Operand
from accelbench.backends.base import CannotRunError, Profiler
from accelbench.backends.openvino import layers

# With no time on their counter, these only gave another name to memory that was already there.
_MAY_BE_VIEWS = ("Reshape", "Reorder", "Concatenation", "Split", "Transpose", "Convert")
_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}


class OpenVinoProfiler(Profiler):
    def __init__(
        self, compiled: Any, request: Any, call: Callable[[], object], device: str
    ) -> None:
        self._compiled, self._request, self._call = compiled, request, call
        self._on_cpu = device == "cpu"
        self._calls = self._calls_before = 0
        self._totals_ns: dict[str, float] = {}
        self._laps: list[dict[str, float]] = []

    def call(self) -> None:
        self._call()
        self._calls += 1

    def lap(self) -> None:
        """The CPU's counters are means since the first call, which would never leave them."""
        told = {
            one.node_name: one.real_time.total_seconds() * 1e9
            for one in self._request.profiling_info
        }
        if self._on_cpu:
            before, calls = self._totals_ns, self._calls - self._calls_before
            self._totals_ns = {name: mean * self._calls for name, mean in told.items()}
            told = {
                name: max(0.0, total - before.get(name, 0.0)) / calls
                for name, total in self._totals_ns.items()
            }
        self._calls_before = self._calls
        self._laps.append(told)

    def finish(self) -> list[Executed]:
        model = self._compiled.get_runtime_model()
        ops = {op.get_friendly_name(): op for op in model.get_ordered_ops()}
        run = layers.executed(model)
        if not any(layer.name in self._laps[-1] for layer in run):
            raise CannotRunError("OpenVINO's counters name none of its layers")
        names = {layer.name for layer in run} | {
            op.get_friendly_name() for op in model.get_parameters()
        }
        found = (self._executed(layer, ops[layer.name], names) for layer in run)
        return [
            one for one in found if one.operator not in _MAY_BE_VIEWS or any(one.times_ns or ())
        ]

    def _executed(self, layer: layers.Layer, op: Any, varying: set[str]) -> Executed:
        values = op.input_values()
        inputs, outputs = _operands(values), _operands(op.outputs())
        stored = (one for one in values if one.get_node().get_friendly_name() not in varying)
        operator = layers.IN_ONNX.get(layer.kind, layer.kind)
        if operator == "Reorder" and inputs and outputs and inputs[0].dtype != outputs[0].dtype:
            operator = "Convert"
        return Executed(
            name=layer.name,
            operator=operator,
            times_ns=[lap.get(layer.name, 0.0) for lap in self._laps],
            fell_back=not self._on_cpu and "cpu_impl" in layer.kernel,
            inputs=inputs,
            outputs=outputs,
            weight_bytes=sum(map(_size_bytes, stored)),
            sources=layer.sources,
        )


def _operands(values: Iterable[Any]) -> list[Operand] | None:
    found = []
    for value in values:
        if not value.get_partial_shape().is_static:
            return None
        name = value.get_element_type().get_type_name()
        dtype = re.sub(r"^(f|bf|i|u)(?=\d)", lambda kind: _KINDS[kind[0]], name)
        found.append(Operand(dtype=dtype, shape=tuple(value.get_shape())))
    return found


def _size_bytes(value: Any) -> int:
    if not value.get_partial_shape().is_static:
        return 0
    return int(math.prod(value.get_shape()) * value.get_element_type().bitwidth // 8)
