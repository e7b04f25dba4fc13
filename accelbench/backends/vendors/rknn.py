"""Rockchip `.rknn` files, through librknnrt.

Not through rknn-toolkit-lite2, which wraps it and has no public way to read a tensor's attributes.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from accelbench.backend_findings import Built, Findings, Identity
from accelbench.backends.base import CannotRunError, Work
from accelbench.backends.vendors import CORE_MASKS, KINDS, rknn_layers
from accelbench.backends.vendors import rknn_api as api
from accelbench.backends.vendors.base import (
    Network,
    VendorBackend,
    dtype_of,
    megabytes,
    reading_file,
)
from accelbench.backends.vendors.ports import BFLOAT16, Array, Port, Quantisation
from accelbench.errors import InputError

Answer = TypeVar("Answer", bound=ctypes.Structure)
_CODES = {dtype: code for code, dtype in api.DTYPES.items()}
_QUANTISED = ("int8", "uint8", "int16")  # The other types claim a scale of 1 too.


class Rknn(VendorBackend):
    kind = KINDS["rknn"]

    def identify(self) -> Identity:
        version, size = api.version_and_size()
        return Identity(version=version, size_bytes=size)

    def open(self, path: Path, held: ExitStack, flags: int = 0) -> _Context:
        return _Context(path, CORE_MASKS[self.choice.options["core_mask"]], flags, held)

    def read_artifact(self, work: Work) -> Built:
        built = super().read_artifact(work)
        with ExitStack() as held:
            network = self.open(Path(work.model.path), held, api.COLLECTS_TIMES)
            blanks = [port.blank() for port in network.inputs]
            network.bind(blanks)()
            computed_in = network.findings().computed_in
        return replace(built, precision=built.precision or computed_in)

    def examine(self, work: Work) -> Findings:
        profiled = functools.partial(self.open, flags=api.COLLECTS_TIMES)
        with closing(self.session(work, profiled)) as session:
            session.bind(work.feed())()
            return session.findings()


class _Context(Network):
    def __init__(self, path: Path, core_mask: int, flags: int, held: ExitStack) -> None:
        self._context, self._is_profiled = api.Context(), bool(flags & api.COLLECTS_TIMES)
        with reading_file():  # With a size of 0, the model is a path.
            api.call("rknn_init", ctypes.byref(self._context), os.fsencode(path), 0, flags, None)
        held.callback(api.library.rknn_destroy, self._context)
        if core_mask:  # A chip with one core refuses the call.
            try:
                api.call("rknn_set_core_mask", self._context, core_mask)
            except RuntimeError as error:
                raise InputError(
                    f"This NPU does not take that core_mask: {error}. Drop the option."
                ) from None
        counts = self._ask(api.COUNTS, api.Counts())
        self._taken = self._attributes(api.INPUT_ATTRIBUTES, counts.inputs)
        self.inputs = list(map(_input, self._taken))
        self.outputs = list(map(_output, self._attributes(api.OUTPUT_ATTRIBUTES, counts.outputs)))
        self._results = [port.blank() for port in self.outputs]
        self._converts_inputs = False

    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        context, taken = self._context, (api.Input * len(arrays))()
        for own, array in zip(self._taken, arrays, strict=True):
            code = _CODES[array.dtype.name]
            self._converts_inputs |= code != own.type
            taken[own.index] = api.Input(
                own.index, array.ctypes.data, array.nbytes, type=code, layout=own.layout
            )
        given = (api.Output * len(self._results))()
        for index, array in enumerate(self._results):
            given[index] = api.Output(
                is_preallocated=True, index=index, address=array.ctypes.data, size=array.nbytes
            )

        def prepare() -> None:
            api.call("rknn_inputs_set", context, len(taken), taken)

        def run() -> None:
            api.call("rknn_run", context, None)

        def read_back() -> None:
            api.call("rknn_outputs_get", context, len(given), given, None)
            api.call("rknn_outputs_release", context, len(given), given)

        return self.in_stages(prepare, run, read_back)

    def results(self) -> list[Array]:
        return self._results

    def findings(self) -> Findings:
        settings = {
            "driver": self._ask(api.VERSIONS, api.Versions()).driver.decode(errors="replace"),
            "call": "rknn_inputs_set, rknn_run, rknn_outputs_get",
        }
        with suppress(RuntimeError):
            sizes = self._ask(api.MEMORY_SIZES, api.MemorySizes())
            settings["device_memory"] = megabytes(sizes.allocated or sizes.weights + sizes.internal)
        if self._converts_inputs:
            settings["call"] += "; the first converts inputs to the NPU's type, and is timed"
        found = rknn_layers.findings(self._layer_table()) if self._is_profiled else Findings()
        return replace(found, settings=settings)

    def _layer_table(self) -> str:
        try:
            table = self._ask(api.LAYER_TABLE, api.LayerTable())
        except RuntimeError:
            return ""
        text = ctypes.string_at(table.text, table.length) if table.text else b""
        return text.decode(errors="replace")

    def _attributes(self, query: int, count: int) -> list[api.Attributes]:
        return [self._ask(query, api.Attributes(index=index)) for index in range(count)]

    def _ask(self, query: int, answer: Answer) -> Answer:
        api.call("rknn_query", self._context, query, ctypes.byref(answer), ctypes.sizeof(answer))
        return answer


def _output(own: api.Attributes) -> Port:
    name = own.name.decode(errors="replace")
    if own.layout == api.TILED:
        raise CannotRunError(f"its tensor {name} is tiled; convert the model with plain ends")
    dtype = dtype_of(api.DTYPES, own.type, name)
    scales = {
        api.AFFINE: Quantisation((own.scale,), (own.zero_point,)),
        api.FIXED_POINT: Quantisation((2.0**-own.fraction_bits,)),
    }
    return Port(
        name=name,
        shape=tuple(own.sizes[: own.rank]),
        dtype=dtype,
        is_nhwc=own.layout == api.NHWC,
        quantisation=scales.get(own.quantised) if dtype in _QUANTISED else None,
    )


def _input(own: api.Attributes) -> Port:
    """The runtime normalises and quantises whatever it is given, so it is given the values."""
    port = _output(own)
    as_floats = port.quantisation or port.dtype == BFLOAT16
    return Port(
        name=port.name,
        shape=port.shape,
        dtype="float32" if as_floats else port.dtype,
        is_nhwc=port.is_nhwc,
        also_takes_uint8=True,
        becomes_8_bit=bool(port.quantisation) and port.storage.itemsize == 1,
    )
