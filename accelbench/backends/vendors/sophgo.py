"""Sophgo `.bmodel` files, through SAIL."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sophon import sail

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.vendors import KINDS
from accelbench.backends.vendors.base import (
    OPAQUE,
    Network,
    VendorBackend,
    dtype_of,
    only_network,
    reading_file,
)
from accelbench.backends.vendors.ports import BFLOAT16, Array, Port, Quantisation
from accelbench.errors import InputError
from accelbench.sensors import replay

# `Engine.process` copies no other type.
_DTYPES = {
    "BM_FLOAT32": "float32",
    "BM_FLOAT16": "float16",
    "BM_BFLOAT16": BFLOAT16,
    "BM_INT8": "int8",
    "BM_UINT8": "uint8",
    "BM_INT32": "int32",
}
_ERROR_LINE = re.compile(rb"\[(?:error|critical|fatal)\] ?(.*)", re.IGNORECASE)
_NO_MEMORY = re.compile(rb"\bbm_m?alloc\w+")


class Sophgo(VendorBackend):
    kind = KINDS["sophgo"]

    def identify(self) -> Identity:
        device = int(self.choice.options["device_id"])
        try:
            count = sail.get_available_tpu_num()
        except Exception:  # With no driver. Its class differs from release to release.
            count = 0
        if device >= count:
            raise InputError(
                f"sophgo cannot use TPU {device}: SAIL finds {count}. Check `bm-smi` and device_id."
            )
        # A module has no card, and no sensor of its own.
        chips = replay.root().glob(f"proc/bmsophon/card*/bmsophon{device}")
        cards = (f"sophgo{chip.parent.name.removeprefix('card')}" for chip in chips)
        return Identity(version=str(sail.__version__), hardware=next(cards, None))

    def open(self, path: Path, held: ExitStack) -> Network:
        return _Bmodel(path, int(self.choice.options["device_id"]), held)


class _Log:
    """When a launch or a copy fails, SAIL only prints so, and returns the last call's outputs."""

    def __init__(self, held: ExitStack) -> None:
        self._file = held.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._read_to = 0
        sys.stdout.flush()
        original = os.dup(1)
        held.callback(os.close, original)
        os.dup2(self._file.fileno(), 1)
        held.callback(os.dup2, original, 1)

    def require_no_error(self) -> None:
        ctypes.CDLL(None).fflush(None)
        self._file.seek(self._read_to)
        for line in self._file:
            self._read_to += len(line)
            if found := _ERROR_LINE.search(line):
                failure = MemoryError if _NO_MEMORY.search(line) else RuntimeError
                raise failure(f"SAIL logged: {found[1].decode(errors='replace')}")


class _Bmodel(Network):
    def __init__(self, path: Path, device: int, held: ExitStack) -> None:
        self._log = _Log(held)
        with reading_file():
            try:
                self._engine = engine = sail.Engine(str(path), device, sail.IOMode.SYSIO)
            except Exception as error:
                self._log.require_no_error()  # It says more than the exception does.
                raise RuntimeError(error) from None
        self._graph = graph = only_network(engine.get_graph_names())
        self._chip = str(engine.get_handle().get_target())
        self.inputs = [self._port("input", name) for name in engine.get_input_names(graph)]
        self.outputs = [self._port("output", name) for name in engine.get_output_names(graph)]
        self._taken, self._given = self._tensors("input"), self._tensors("output")
        self._results: list[Array] = []
        held.callback(self._release)

    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        # Its two 16-bit floats travel as uint16.
        up = [
            (self._taken[port.name].update_data, array.view("u2") if array.itemsize == 2 else array)
            for port, array in zip(self.inputs, arrays, strict=True)
        ]
        down = [self._given[port.name].asnumpy for port in self.outputs]
        process, graph, taken, given = self._engine.process, self._graph, self._taken, self._given
        shapes = {port.name: list(port.shape) for port in self.inputs}

        def call() -> None:
            for update, array in up:
                update(array)
            process(graph, taken, shapes, given)
            self._results = [fetch() for fetch in down]

        return call

    def results(self) -> list[Array]:
        self._log.require_no_error()
        pairs = zip(self.outputs, self._results, strict=True)
        return [array.view(port.storage) for port, array in pairs]

    def findings(self) -> Findings:
        self._log.require_no_error()
        settings = {"chip": self._chip, "call": "update_data, process with SYSIO, asnumpy"}
        return Findings(settings=settings, unknown=OPAQUE)

    def _ask(self, role: str, what: str, name: str) -> Any:
        return getattr(self._engine, f"get_{role}_{what}")(self._graph, name)

    def _port(self, role: str, name: str) -> Port:
        dtype = dtype_of(_DTYPES, self._ask(role, "dtype", name).name, name)
        scale = float(self._ask(role, "scale", name))
        # An input's scale multiplies the floats, and an output's the integers. 1 means none.
        step = Quantisation((1 / scale if role == "input" else scale,)) if scale else None
        return Port(
            name=name,
            shape=tuple(self._ask(role, "shape", name)),
            dtype=dtype,
            quantisation=step if "int" in dtype and scale != 1 else None,
        )

    def _tensors(self, role: str) -> dict[str, Any]:
        """Each has memory on both the host and the device."""
        handle, ports = self._engine.get_handle(), self.inputs if role == "input" else self.outputs
        return {
            port.name: sail.Tensor(
                handle, list(port.shape), self._ask(role, "dtype", port.name), True, True
            )
            for port in ports
        }

    def _release(self) -> None:
        self._taken.clear()
        self._given.clear()
        self._engine = None
