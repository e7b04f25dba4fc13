"""D-Robotics RDK X5 `.bin` files, through libdnn.

Not through `hbm_runtime`, which wraps it and which only images from 3.5.0 have.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int32, c_void_p
from dataclasses import replace
from pathlib import Path
from typing import Any

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.base import CannotRunError
from accelbench.backends.vendors import KINDS
from accelbench.backends.vendors import rdk_api as dnn
from accelbench.backends.vendors.base import (
    OPAQUE,
    Network,
    VendorBackend,
    dtype_of,
    only_network,
    reading_file,
)
from accelbench.backends.vendors.ports import Array, Port, Quantisation
from accelbench.errors import InputError

_NO_TIMEOUT = 0
_LESS_128 = Quantisation((1.0,), (-128,))  # The X5 takes RGB pixels as int8.


class Rdk(VendorBackend):
    kind = KINDS["rdk"]

    def identify(self) -> Identity:
        version = dnn.library.hbDNNGetVersion().decode(errors="replace")
        if not version.startswith("1."):
            raise InputError(
                f"rdk drives libdnn 1.x, as on the RDK X5, and this is {version}. "
                "Use --backend runner."
            )
        return Identity(version=version)

    def open(self, path: Path, held: ExitStack) -> Network:
        dnn.declare()
        return _Bin(path, held)


class _Bin(Network):
    def __init__(self, path: Path, held: ExitStack) -> None:
        packed, self._model, names, count = c_void_p(), c_void_p(), POINTER(c_char_p)(), c_int32()
        file = c_char_p(os.fsencode(path))
        with reading_file():
            dnn.call("hbDNNInitializeFromFiles", byref(packed), byref(file), 1)
        held.callback(dnn.library.hbDNNRelease, packed)
        dnn.call("hbDNNGetModelNameList", byref(names), byref(count), packed)
        name = only_network([os.fsdecode(names[index]) for index in range(count.value)])
        dnn.call("hbDNNGetModelHandle", byref(self._model), packed, os.fsencode(name))
        self.inputs, self._taken = self._ends("Input", held)
        self.outputs, self._given = self._ends("Output", held)
        self._results = [port.blank() for port in self.outputs]

    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        up, down = _copies(self._taken, arrays), _copies(self._given, self._results)
        model, taken, control = self._model, self._taken, byref(dnn.Control())
        given = byref(ctypes.cast(self._given, POINTER(dnn.Tensor)))

        def prepare() -> None:
            for memory, device, host, size in up:
                ctypes.memmove(device, host, size)
                dnn.call("hbSysFlushMem", memory, dnn.CLEAN_CACHE)

        def run() -> None:
            task = c_void_p()  # It must be null, or the call joins that task.
            dnn.call("hbDNNInfer", byref(task), given, taken, model, control)
            try:
                dnn.call("hbDNNWaitTaskDone", task, _NO_TIMEOUT)
            finally:
                dnn.call("hbDNNReleaseTask", task)

        def read_back() -> None:
            for memory, device, host, size in down:
                dnn.call("hbSysFlushMem", memory, dnn.INVALIDATE_CACHE)
                ctypes.memmove(host, device, size)

        return self.in_stages(prepare, run, read_back)

    def results(self) -> list[Array]:
        return self._results

    def findings(self) -> Findings:
        call = "copy and flush, hbDNNInfer, hbDNNWaitTaskDone, flush and copy"
        return Findings(settings={"call": call}, unknown=OPAQUE)

    def _ends(self, role: str, held: ExitStack) -> tuple[list[Port], Any]:
        count, name = c_int32(), c_char_p()
        dnn.call(f"hbDNNGet{role}Count", byref(count), self._model)
        ports, tensors = [], (dnn.Tensor * count.value)()
        for index, tensor in enumerate(tensors):
            own = tensor.properties
            dnn.call(f"hbDNNGet{role}Name", byref(name), self._model, index)
            dnn.call(f"hbDNNGet{role}TensorProperties", byref(own), self._model, index)
            if own.type in (dnn.NV12, dnn.NV12_SEPARATE):  # In one piece, for libdnn to pad.
                own.type, own.aligned = dnn.NV12, own.valid
            ports.append(port := _port((name.value or b"").decode(errors="replace"), own))
            if own.aligned_bytes < port.blank().nbytes:
                raise CannotRunError(f"its tensor {port} has only {own.aligned_bytes} bytes")
            dnn.call("hbSysAllocCachedMem", byref(tensor.memory[0]), own.aligned_bytes)
            held.callback(dnn.library.hbSysFreeMem, byref(tensor.memory[0]))
        return ports, tensors


def _port(name: str, own: dnn.Properties) -> Port:
    valid, aligned = (tuple(one.sizes[: one.rank]) for one in (own.valid, own.aligned))
    port = Port(
        name=name,
        shape=valid,
        dtype=dtype_of(dnn.DTYPES, own.type, name),
        is_nhwc=own.layout == dnn.NHWC,
        padded=None if aligned == valid else aligned,
    )
    if own.type == dnn.NV12:
        return replace(port, image="nv12")
    if own.type in (dnn.RGB, dnn.BGR):
        return replace(port, image="pixels", quantisation=_LESS_128)
    return port if port.is_float else replace(port, quantisation=_quantisation(own))


def _quantisation(own: dnn.Properties) -> Quantisation | None:
    if own.quantised == dnn.BY_SHIFT:
        scales = tuple(2.0**-shift for shift in own.shifts.values[: own.shifts.count])
        return Quantisation(scales, axis=own.axis)
    if own.quantised == dnn.BY_SCALE:
        told = own.scales
        zero_points = tuple(told.zero_points[: told.zero_point_count]) or (0,)
        return Quantisation(tuple(told.values[: told.count]), zero_points, own.axis)
    return None


def _copies(tensors: Any, arrays: Sequence[Array]) -> list[tuple[Any, int, int, int]]:
    return [
        (byref(tensor.memory[0]), tensor.memory[0].address, array.ctypes.data, array.nbytes)
        for tensor, array in zip(tensors, arrays, strict=True)
    ]
