"""ONNX Runtime on the CPU. Unoptimised, it is also the reference for users' models."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelbench.backends import narrow
from accelbench.errors import one_line
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors
from accelbench.report import Reason, SkipKind

# Read at import; without it the runtime uploads usage data, on Linux too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_PROVIDER = "CPUExecutionProvider"
_LEVELS = {
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "off": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
_QUICK_CALL_S = 0.25
_ONLY_FATAL_LOGS = 4  # Errors arrive as exceptions, and a warning per call would be timed.
# The C++ file and signature that raised an error are longer than the error, and mislead the search.
_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Error in execution: |Non-zero status code returned |Name:'' "
    r"|Status Message: "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^(]{0,200}\([^)]*\)(?: const)?(?: \[with .*?\])? )?"
)
_FAILURES: tuple[tuple[SkipKind, str], ...] = (
    ("oom", r"bad_alloc|failed to allocate|out of memory|cannot allocate"),
    ("unsupported", r"not_implemented|not a registered|no op registered|unsupported"),
    ("shape", r"shape|broadcast|dimension|rank"),
)


class OrtSession:
    def __init__(self, session: Any, choice: BackendChoice) -> None:
        self._session = session
        self._choice = choice
        self._names = [output.name for output in session.get_outputs()]
        self._binding: Any = None
        self._feed: dict[str, Any] = {}
        self._call_path = ""
        self._bindable = _is_bindable(session)
        self._tries = 2

    def bind(self, feed: Tensors) -> Callable[[], object]:
        self._feed = _encoded(self._session, feed)
        call = self._bound_call() if self._bindable else self._plain_call()
        started = time.monotonic()
        call()
        if self._bindable and not self._can_repeat(call, time.monotonic() - started):
            self._bindable, self._binding = False, None
            return self.bind(feed)
        return call

    def _can_repeat(self, call: Callable[[], object], call_s: float) -> bool:
        """The next call refuses a bound output that is not of its declared size, or changes it."""
        for stated, value in zip(
            self._session.get_outputs(), self._binding.get_outputs(), strict=True
        ):
            shape = value.shape()
            sizes = zip(stated.shape, shape, strict=False)
            if (stated.shape and len(stated.shape) != len(shape)) or any(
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
        return _named(self._names, _runner(self._session, self._feed)())

    def settings(self) -> dict[str, str]:
        return {"provider": _PROVIDER, "call": self._call_path, **self._choice.options}

    def _plain_call(self) -> Callable[[], object]:
        call = _runner(self._session, self._feed)
        self._call_path = call.func.__name__
        return call

    def _bound_call(self) -> Callable[[], object]:
        """Bind once. Right for the CPU alone: a GPU provider would upload here, untimed."""
        binding = self._binding = self._session.io_binding()
        for name, tensor in self._feed.items():
            if isinstance(tensor, np.ndarray):
                binding.bind_cpu_input(name, tensor)
            else:
                binding.bind_ortvalue_input(name, tensor)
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


def version() -> str:
    return str(onnxruntime.__version__)


def load(model: Path, choice: BackendChoice) -> OrtSession:
    return OrtSession(_open(model, _options(choice)), choice)


def load_reference(model: Path, threads: int) -> Callable[[Tensors], Tensors]:
    """Unoptimised, and by the plain call, so that it shares no shortcut with what it checks."""
    options = {"optimization": "off", "spinning": "0"}
    choice = BackendChoice(name="onnxruntime", device="cpu", options=options, threads=threads)
    session = _open(model, _options(choice))
    names = [output.name for output in session.get_outputs()]
    return lambda feed: _named(names, _runner(session, _encoded(session, feed))())


def operators_run(
    model: Path, choice: BackendChoice, feed: Tensors, scratch: Path
) -> dict[str, int]:
    """Read from the profile of one call: saving the optimised graph would copy every weight."""
    options = _options(choice)
    options.enable_profiling = True
    options.profile_file_prefix = str(scratch / "profile")
    session = _open(model, options)
    _runner(session, _encoded(session, feed))()
    profile = Path(session.end_profiling())
    nodes = {
        (event["name"], event["args"].get("node_index")): event["args"]["op_name"]
        for event in json.loads(profile.read_bytes(), strict=False)
        if event.get("cat") == "Node" and event["name"].endswith("_kernel_time")
    }
    profile.unlink()
    return dict(sorted(Counter(nodes.values()).items()))


def message(error: Exception) -> str:
    return " ".join(_BOILERPLATE.sub("", str(error)).split()) or type(error).__name__


def failure(error: Exception) -> Reason:
    detail = one_line(message(error))
    if isinstance(error, MemoryError):
        return Reason(kind="oom", detail=detail)
    kinds = (kind for kind, pattern in _FAILURES if re.search(pattern, detail, re.IGNORECASE))
    return Reason(kind=next(kinds, "crash"), detail=detail)


def _options(choice: BackendChoice) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.graph_optimization_level = _LEVELS[choice.options["optimization"]]
    options.intra_op_num_threads = choice.threads or 1
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", choice.options["spinning"])
    return options


def _open(model: Path, options: Any) -> Any:
    session = onnxruntime.InferenceSession(
        str(model), options, providers=[_PROVIDER], enable_fallback=False
    )
    session.disable_fallback()
    return session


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
    outputs = session.get_outputs()
    names = [value.name for value in outputs]
    if not any(_narrow_type(value.type) for value in outputs):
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
