"""A model loaded in ONNX Runtime, and the quickest honest way to call it."""

from __future__ import annotations

import ctypes
import functools
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.backend_findings import Findings
from accelbench.backends.base import Session, Stages
from accelbench.graph import narrow
from accelbench.measure.feeds import Tensors

# Read at import; without it the runtime uploads usage data, on Linux too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_QUICK_CALL_S = 0.25


class OrtSession(Session):
    def __init__(self, session: Any, findings: Findings, *, on_cpu: bool, shares: bool) -> None:
        self._session, self._findings = session, findings
        self._on_cpu, self._shares = on_cpu, shares
        self._names = _output_names(session)
        self._stated = {output.name: output.shape for output in session.get_outputs()}
        self._binding: Any = None
        self._feed: dict[str, Any] = {}
        self._call: Callable[[], object] | None = None
        self._call_path = ""
        self._bindable = on_cpu and _is_bindable(session)
        self._last: list[Any] = []
        self._tries = 2

    def bind(self, feed: Tensors) -> Callable[[], object]:
        self._feed = _encoded(self._session, feed)
        if any(one.name in feed for one in self._session.get_overridable_initializers()):
            self._bindable = False  # A binding cannot find these.
        call = self._call = self._bound_call() if self._bindable else self._plain_call()
        if not self._bindable:
            return call
        started = time.monotonic_ns()
        call()
        call_ns = time.monotonic_ns() - started
        self.first_call_ns = self.first_call_ns or call_ns
        if not self._can_repeat(call, call_ns / 1e9):
            self._bindable, self._binding = False, None
            return self.bind(feed)
        return call

    def _can_repeat(self, call: Callable[[], object], call_s: float) -> bool:
        """The next call refuses a bound output that is not of its declared size, or changes it."""
        for stated, value in zip(self._stated.values(), self._binding.get_outputs(), strict=True):
            shape = value.shape()
            sizes = zip(stated, shape, strict=False)
            if (stated and len(stated) != len(shape)) or any(
                isinstance(own, int) and own != size for own, size in sizes
            ):
                return False
        tries, self._tries = self._tries * (call_s < _QUICK_CALL_S), 0
        try:
            for _ in range(tries):
                call()
        except RuntimeError:
            return False
        return True

    def outputs(self) -> Tensors:
        if self._bindable:
            return _named(self._names, self._binding.get_outputs())
        return _named(self._names, self._last)

    def findings(self) -> Findings:
        return replace(self._findings, settings=self._findings.settings | {"call": self._call_path})

    def stages(self) -> Stages:
        if self._bindable:
            return Stages(
                prepare=functools.partial(self._bind_inputs, self._binding),
                run=self._call,
                read_back=self.outputs,
                in_call=False,
            )
        if not self._on_cpu and (gpu := self._cuda_ordinal()) is not None:
            return self.stages_on("cuda", gpu)
        why = "it takes and gives these tensors" if self._on_cpu else "the provider copies"
        return Stages(why_not=f"{why} inside its one call")

    def stages_on(self, device: str, ordinal: int) -> Stages:
        """Binding an input uploads it, and outputs stay on the device until they are asked for."""
        is_plain = not any(_narrow_type(value.type) for value in self._session.get_outputs())
        overrides = any(
            one.name in self._feed for one in self._session.get_overridable_initializers()
        )
        if overrides or not (is_plain and _is_bindable(self._session)):
            return Stages(why_not="this model's tensors cannot be bound to the device")
        binding = self._session.io_binding()

        def prepare() -> None:
            self._bind_inputs(binding)
            binding.synchronize_inputs()

        def run() -> None:
            for name in self._names:  # Anew, as the plain call allocates them.
                binding.bind_output(name, device, ordinal)
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()

        def read_back() -> None:
            self._last = binding.copy_outputs_to_cpu()

        return Stages(prepare=prepare, run=run, read_back=read_back)

    def sibling(self) -> Session | None:
        if not self._shares:
            return None
        return OrtSession(self._session, self._findings, on_cpu=self._on_cpu, shares=True)

    def _cuda_ordinal(self) -> int | None:
        options = self._session.get_provider_options().get("CUDAExecutionProvider")
        return None if options is None else int(options.get("device_id", 0))

    def _bind_inputs(self, binding: Any) -> None:
        for name, tensor in self._feed.items():
            if isinstance(tensor, np.ndarray):
                binding.bind_cpu_input(name, tensor)
            else:
                binding.bind_ortvalue_input(name, tensor)

    def _plain_call(self) -> Callable[[], object]:
        run = _runner(self._session, self._feed)
        self._call_path = run.func.__name__

        def call() -> None:
            self._last = []  # First, or two calls' outputs would be in memory at once.
            self._last = run()

        return call

    def _bound_call(self) -> Callable[[], object]:
        """Bind once. Right for the CPU alone: a GPU provider would upload here, untimed."""
        binding = self._binding = self._session.io_binding()
        self._bind_inputs(binding)
        for name in self._names:
            # The first call allocates each output, and later calls write into it.
            binding.bind_output(name)
        try:
            # Private, and 40% quicker on a tiny model than the wrapper around it.
            inner = self._session._sess.run_with_iobinding
            call = functools.partial(inner, binding._iobinding, onnxruntime.RunOptions())
        except AttributeError:
            self._call_path = "run_with_iobinding"
            return functools.partial(self._session.run_with_iobinding, binding)
        self._call_path = "run_with_iobinding, unwrapped"
        return call


def plain_caller(session: Any) -> Callable[[Tensors], Tensors]:
    names = _output_names(session)
    return lambda feed: _named(names, _runner(session, _encoded(session, feed))())


def _output_names(session: Any) -> list[str]:
    """Each once: a graph may list an output twice, and a binding holds it once."""
    return list(dict.fromkeys(output.name for output in session.get_outputs()))


def _is_bindable(session: Any) -> bool:
    """Only numeric tensors can be bound, and only outputs whose size the inputs' sizes decide."""
    inputs, outputs = session.get_inputs(), session.get_outputs()
    if any(not v.type.startswith("tensor(") or "string" in v.type for v in (*inputs, *outputs)):
        return False
    names = {size for value in inputs for size in value.shape if isinstance(size, str)}
    unnamed_batch = any(value.shape[:1] == [None] for value in inputs)
    return all(
        isinstance(size, int) or size in names or (unnamed_batch and axis == 0)
        for value in outputs
        for axis, size in enumerate(value.shape)
    )


def _narrow_type(declared: str) -> str | None:
    name = declared.removeprefix("tensor(").removesuffix(")")
    return name if name in narrow.TYPES else None


def _encoded(session: Any, feed: Tensors) -> dict[str, Any]:
    """With the runtime's own tensors in place of those that NumPy cannot hold."""
    encoded: dict[str, Any] = dict(feed)
    for value in (*session.get_inputs(), *session.get_overridable_initializers()):
        if (name := _narrow_type(value.type)) and value.name in feed:
            shape, data = list(feed[value.name].shape), narrow.to_bytes(name, feed[value.name])
            tensor = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, narrow.TYPES[name][0])
            if data:
                ctypes.memmove(tensor.data_ptr(), data, len(data))
            encoded[value.name] = tensor
    return encoded


def _runner(session: Any, feed: dict[str, Any]) -> functools.partial[Any]:
    """The plain call. `run` would fail on an output that NumPy cannot hold."""
    names = _output_names(session)
    if not any(_narrow_type(value.type) for value in session.get_outputs()):
        return functools.partial(session.run, names, feed)
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    wrapped = {
        name: wrap(one) if isinstance(one, np.ndarray) else one for name, one in feed.items()
    }
    return functools.partial(session.run_with_ort_values, names, wrapped)


def _copied(value: Any) -> NDArray[Any]:
    if not value.is_tensor():
        raise TypeError("a sequence or a map cannot be read beside a type that NumPy lacks")
    if (name := _narrow_type(value.data_type())) is None:
        return np.array(value.numpy())
    size = narrow.size_bytes(name, value.shape())
    return narrow.from_bytes(name, ctypes.string_at(value.data_ptr(), size), value.shape())


def _named(names: list[str], values: list[Any]) -> Tensors:
    pairs = zip(names, values, strict=True)
    return {part: tensor for name, value in pairs for part, tensor in _as_tensors(name, value)}


def _as_tensors(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Sequences and maps become several named tensors, so that one check serves all outputs."""
    if isinstance(value, list):
        for index, element in enumerate(value):
            yield from _as_tensors(f"{name}[{index}]", element)
    elif isinstance(value, dict):
        keys = sorted(value)
        yield f"{name}.keys", np.array(keys)
        yield f"{name}.values", np.array([value[key] for key in keys])
    elif isinstance(value, onnxruntime.OrtValue):
        yield from _as_tensors(name, _copied(value))
    elif value is not None:
        yield name, value.astype(str) if value.dtype == object else value
