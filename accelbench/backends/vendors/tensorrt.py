"""NVIDIA TensorRT engines, through the calls by tensor name that 8.5 brought."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.base import CannotRunError, Stages
from accelbench.backends.vendors import KINDS
from accelbench.backends.vendors.base import (
    OPAQUE,
    Network,
    VendorBackend,
    dtype_of,
    reading_file,
)
from accelbench.backends.vendors.cuda import Gpu
from accelbench.backends.vendors.ports import BFLOAT16, FREE, Array, Port, Shape, described
from accelbench.errors import InputError
from accelbench.report import Placement

_DTYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": BFLOAT16,
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}


class _Log(tensorrt.ILogger):  # type: ignore[misc]
    """A call that fails returns only None or False, and says why here."""

    def __init__(self) -> None:
        tensorrt.ILogger.__init__(self)
        self._first_error = ""

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(tensorrt.ILogger.Severity.ERROR):
            self._first_error = self._first_error or message

    def error(self, what: str) -> Exception:
        why, self._first_error = self._first_error, ""
        failure = MemoryError if re.search("out ?of ?memory", why, re.IGNORECASE) else RuntimeError
        return failure(f"{what}: {why or 'TensorRT gave no reason'}")


_LOG = _Log()  # TensorRT keeps the first that it is given, for the life of the process.


class TensorRt(VendorBackend):
    kind = KINDS["tensorrt"]

    def identify(self) -> Identity:
        version, ordinal = str(tensorrt.__version__), self.choice.options["device_id"]
        if not hasattr(tensorrt.IExecutionContext, "execute_async_v3"):
            raise InputError(f"TensorRT {version} is too old. Install 8.5 or later.")
        try:
            Gpu(int(ordinal))
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"tensorrt cannot use GPU {ordinal}: {error}. Check the driver, and device_id."
            ) from None
        return Identity(version=version, hardware=f"cuda:{ordinal}")

    def open(self, path: Path, held: ExitStack) -> Network:
        return _Engine(path, Gpu(int(self.choice.options["device_id"])), held)


class _Engine(Network):
    def __init__(self, path: Path, gpu: Gpu, held: ExitStack) -> None:
        self._gpu, self._buffers = gpu, held.enter_context(ExitStack())
        if not tensorrt.init_libnvinfer_plugins(_LOG, ""):
            raise _LOG.error("its standard plug-ins did not load")
        self._runtime = tensorrt.Runtime(_LOG)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as plan:
            self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            with reading_file():
                raise _LOG.error("deserialize_cuda_engine failed")
        self._context: Any = None
        held.callback(self._release)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        taken = [name for name in names if engine.get_tensor_mode(name).name == "INPUT"]
        self.inputs = [self._port(name, self._input_shape(name)) for name in taken]
        self.outputs = [
            self._port(name, tuple(engine.get_tensor_shape(name)))
            for name in names
            if name not in taken
        ]
        self._stream, self._profile = gpu.stream(held), 0
        self._twins: dict[str, tuple[Array, int]] = {}

    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        if self._context is None:
            self._prepare(arrays)
        for port, array in zip(self.inputs, arrays, strict=True):
            self._twins[port.name][0][...] = array
        gpu, stream, enqueue = self._gpu, self._stream, self._context.execute_async_v3
        driver = gpu.driver
        up, down = (
            [(host.ctypes.data, device, host.nbytes) for host, device in self._twins_of(ports)]
            for ports in (self.inputs, self.outputs)
        )

        def upload() -> None:
            if code := driver.cuCtxSetCurrent(gpu.context):  # Each of --streams has its own thread.
                raise gpu.error("cuCtxSetCurrent", code)
            for host, device, size in up:
                if code := driver.cuMemcpyHtoDAsync_v2(device, host, size, stream):
                    raise gpu.error("cuMemcpyHtoDAsync", code)

        def launch() -> None:
            if not enqueue(stream):
                raise _LOG.error("execute_async_v3 failed")

        def download() -> None:
            for host, device, size in down:
                if code := driver.cuMemcpyDtoHAsync_v2(host, device, size, stream):
                    raise gpu.error("cuMemcpyDtoHAsync", code)

        def finished(*steps: Callable[[], None]) -> Callable[[], None]:
            def call() -> None:
                for step in steps:
                    step()
                if code := driver.cuStreamSynchronize(stream):
                    raise gpu.error("cuStreamSynchronize", code)

            return call

        self.stages = Stages(
            prepare=finished(upload), run=finished(launch), read_back=finished(download)
        )
        return finished(upload, launch, download)

    def results(self) -> list[Array]:
        return [host for host, _ in self._twins_of(self.outputs)]

    def findings(self) -> Findings:
        return Findings(
            settings={
                "chip": self._gpu.name,
                "call": "copy from pinned memory, execute_async_v3, copy back, synchronise",
                "profile": str(self._profile),
            },
            # TensorRT has no kernel for the CPU.
            placement=Placement(partitions=1, device_nodes=self._engine.num_layers),
            unknown={key: why for key, why in OPAQUE.items() if key != "placement"},
        )

    def _port(self, name: str, shape: Shape) -> Port:
        engine = self._engine
        if (layout := engine.get_tensor_format(name).name) != "LINEAR":
            raise CannotRunError(f"its tensor {name} is laid out as {layout}; build it with chw")
        if engine.get_tensor_location(name).name != "DEVICE":
            raise CannotRunError(f"its tensor {name} holds a shape; fix it with `bench prune`")
        dtype = dtype_of(_DTYPES, engine.get_tensor_dtype(name).name, name)
        return Port(name=name, shape=shape, dtype=dtype)

    def _ranges(self, name: str) -> list[tuple[Shape, Shape]]:
        """The least and the greatest shape of each profile."""
        profiles = range(self._engine.num_optimization_profiles)
        shapes = (self._engine.get_tensor_profile_shape(name, index) for index in profiles)
        return [(tuple(least), tuple(most)) for least, _, most in shapes]

    def _input_shape(self, name: str) -> Shape:
        """A free size that the profiles allow only one value for is fixed."""
        shape = tuple(self._engine.get_tensor_shape(name))
        if FREE not in shape:
            return shape
        by_axis = zip(*(end for ends in self._ranges(name) for end in ends), strict=True)
        return tuple(sizes[0] if len(set(sizes)) == 1 else FREE for sizes in by_axis)

    def _prepare(self, arrays: Sequence[Array]) -> None:
        given = {port.name: array for port, array in zip(self.inputs, arrays, strict=True)}
        free = {
            name: array.shape
            for name, array in given.items()
            if FREE in tuple(self._engine.get_tensor_shape(name))
        }
        self._profile = self._profile_for(free)
        if (context := self._engine.create_execution_context()) is None:
            raise _LOG.error("create_execution_context failed")
        if self._profile and not context.set_optimization_profile_async(
            self._profile, self._stream
        ):
            raise _LOG.error("set_optimization_profile_async failed")
        for name, shape in free.items():
            if not context.set_input_shape(name, shape):
                raise _LOG.error("set_input_shape failed")
        for port in self.outputs:
            if FREE in (shape := tuple(context.get_tensor_shape(port.name))):
                raise CannotRunError(
                    f"the data decide the size of {port}; drop it with `bench cut`"
                )
            given[port.name] = np.empty(shape, port.storage)
        for name, like in given.items():
            self._twins[name] = self._gpu.twin(like, self._buffers)
            if not context.set_tensor_address(name, self._twins[name][1]):
                raise _LOG.error("set_tensor_address failed")
        self._context = context

    def _profile_for(self, shapes: dict[str, Shape]) -> int:
        usable = set(range(self._engine.num_optimization_profiles))
        for name, shape in shapes.items():
            ranges = self._ranges(name)
            usable &= {
                index
                for index, (least, most) in enumerate(ranges)
                if all(
                    low <= size <= high for low, size, high in zip(least, shape, most, strict=True)
                )
            }
            if not usable:
                built = ", ".join(f"{described('from', a)} {described('to', b)}" for a, b in ranges)
                raise CannotRunError(f"no profile takes {described(name, shape)}: {built}", "shape")
        return min(usable, default=0)

    def _twins_of(self, ports: Sequence[Port]) -> list[tuple[Array, int]]:
        return [self._twins[port.name] for port in ports]

    def _release(self) -> None:
        """In this order, as TensorRT requires."""
        self._context = self._engine = self._runtime = None
