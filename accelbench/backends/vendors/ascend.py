"""Huawei Ascend `.om` files, through pyACL."""

from __future__ import annotations

import atexit
import functools
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import acl

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.base import CannotRunError
from accelbench.backends.vendors import KINDS
from accelbench.backends.vendors.base import (
    OPAQUE,
    Network,
    VendorBackend,
    dtype_of,
    megabytes,
    reading_file,
)
from accelbench.backends.vendors.ports import BFLOAT16, Array, Port
from accelbench.errors import InputError

_DTYPES = {
    0: "float32",
    1: "float16",
    2: "int8",
    3: "int32",
    4: "uint8",
    6: "int16",
    7: "uint16",
    8: "uint32",
    9: "int64",
    10: "uint64",
    11: "float64",
    12: "bool",
    27: BFLOAT16,
}
_NHWC, _PLAIN_FORMATS = 1, (-1, 0, 1, 2, 27, 30, 35, 47)  # The others are tiled.
_YUV420SP, _RGB888, _YUV400 = 1, 3, 4
_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE = 1, 2, 3
_RUNS_ON_DEVICE, _HUGE_PAGES_FIRST = 0, 0
_OUT_OF_MEMORY = (200000, 207001, 245000)
_CHIPS_QUERY = "npu-smi info -m"


class Ascend(VendorBackend):
    kind = KINDS["ascend"]

    def identify(self) -> Identity:
        device = int(self.choice.options["device_id"])
        try:
            _start(device)
        except RuntimeError as error:
            raise InputError(
                f"ascend cannot use device {device}: {error}. Check `npu-smi info`, device_id, and "
                "that this user is in the group HwHiAiUser."
            ) from None
        *numbers, code = acl.get_version()
        _check("get_version", code)
        return Identity(version=".".join(map(str, numbers)), hardware=_card_of(device))

    def open(self, path: Path, held: ExitStack) -> Network:
        _start(int(self.choice.options["device_id"]))
        return _Model(path, held)


class _Model(Network):
    def __init__(self, path: Path, held: ExitStack) -> None:
        *sizes, code = acl.mdl.query_size(str(path))  # Of its weights and its workspace.
        self._memory = {} if code else {"device_memory": megabytes(sum(sizes))}
        with reading_file():
            self._id = _value("mdl.load_from_file", acl.mdl.load_from_file(str(path)))
        held.callback(acl.mdl.unload, self._id)
        self._description = acl.mdl.create_desc()
        held.callback(acl.mdl.destroy_desc, self._description)
        _check("mdl.get_desc", acl.mdl.get_desc(self._description, self._id))
        taken = range(acl.mdl.get_num_inputs(self._description))
        given = range(acl.mdl.get_num_outputs(self._description))
        self.inputs = [self._with_aipp(self._port("input", index), index) for index in taken]
        self.outputs = [self._port("output", index) for index in given]
        self._taken, self._input_memory = self._dataset("input", self.inputs, held)
        self._given, self._output_memory = self._dataset("output", self.outputs, held)
        self._results = [port.blank() for port in self.outputs]
        self._is_on_device = _value("rt.get_run_mode", acl.rt.get_run_mode()) == _RUNS_ON_DEVICE

    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        inward, outward = (_WITHIN_DEVICE,) * 2 if self._is_on_device else (_TO_DEVICE, _TO_HOST)
        up = [
            (address, array.nbytes, array.ctypes.data, array.nbytes, inward)
            for address, array in zip(self._input_memory, arrays, strict=True)
        ]
        down = [
            (array.ctypes.data, array.nbytes, address, array.nbytes, outward)
            for address, array in zip(self._output_memory, self._results, strict=True)
        ]
        copy, execute = acl.rt.memcpy, acl.mdl.execute

        def prepare() -> None:
            for arguments in up:
                _check("rt.memcpy", copy(*arguments))

        def run() -> None:
            _check("mdl.execute", execute(self._id, self._taken, self._given))

        def read_back() -> None:
            for arguments in down:
                _check("rt.memcpy", copy(*arguments))

        return self.in_stages(prepare, run, read_back)

    def results(self) -> list[Array]:
        return self._results

    def findings(self) -> Findings:
        settings = {
            "chip": str(acl.get_soc_name()),
            "call": "rt.memcpy, mdl.execute, rt.memcpy",
            "run_mode": "device" if self._is_on_device else "host",
        }
        return Findings(settings=settings | self._memory, unknown=OPAQUE)

    def _ask(self, role: str, what: str, index: int) -> Any:
        return getattr(acl.mdl, f"get_{role}_{what}")(self._description, index)

    def _port(self, role: str, index: int) -> Port:
        name, layout = self._ask(role, "name_by_index", index), self._ask(role, "format", index)
        shape = tuple(_value(f"mdl.get_{role}_dims", self._ask(role, "dims", index))["dims"])
        if min(shape, default=0) < 0:
            raise CannotRunError(
                f"its tensor {name} has a free size; convert it once for each batch"
            )
        if layout not in _PLAIN_FORMATS:
            raise CannotRunError(
                f"its tensor {name} has the tiled format {layout}; convert it to ND"
            )
        dtype = dtype_of(_DTYPES, self._ask(role, "data_type", index), name)
        return Port(name=name, shape=shape, dtype=dtype, is_nhwc=layout == _NHWC)

    def _with_aipp(self, port: Port, index: int) -> Port:
        """AIPP is the chip's image preprocessor. An input that has none gives an error code."""
        aipp, code = acl.mdl.get_first_aipp_info(self._id, index)
        if code:
            return port
        if (kind := aipp["inputFormat"]) not in (_YUV420SP, _RGB888, _YUV400):
            raise CannotRunError(
                f"its AIPP has the input format {kind}; "
                "use static YUV420SP_U8, RGB888_U8 or YUV400_U8"
            )
        return replace(port, is_nhwc=True, image="nv12" if kind == _YUV420SP else "pixels")

    def _dataset(self, role: str, ports: Sequence[Port], held: ExitStack) -> tuple[int, list[int]]:
        dataset, addresses = acl.mdl.create_dataset(), []
        held.callback(acl.mdl.destroy_dataset, dataset)
        for index, port in enumerate(ports):
            if (size := self._ask(role, "size_by_index", index)) < port.blank().nbytes:
                raise CannotRunError(f"its tensor {port} has only {size} bytes")
            addresses.append(_value("rt.malloc", acl.rt.malloc(size, _HUGE_PAGES_FIRST)))
            held.callback(acl.rt.free, addresses[-1])
            buffer = acl.create_data_buffer(addresses[-1], size)
            held.callback(acl.destroy_data_buffer, buffer)
            _value("mdl.add_dataset_buffer", acl.mdl.add_dataset_buffer(dataset, buffer))
        return dataset, addresses


@functools.cache
def _initialise() -> None:
    """A process may do it only once."""
    _check("init", acl.init())
    atexit.register(acl.finalize)


@functools.cache
def _start(device: int) -> None:
    _initialise()
    _check("rt.set_device", acl.rt.set_device(device))
    atexit.register(acl.rt.reset_device, device)


def _card_of(device: int) -> str | None:
    """Sensors go by the card, which may have several chips and any number. None if unknown."""
    from accelbench.sensors import ascend, replay, tools
    from accelbench.sensors.base import SensorError

    root = replay.root()
    if not tools.is_installed(root, "npu-smi"):
        return None
    visible = re.findall(r"\d+", os.environ.get("ASCEND_RT_VISIBLE_DEVICES", ""))
    chip = visible[device] if device < len(visible) else device
    try:
        if len(cards := ascend.card_ids(root)) > 1:
            listing = tools.output(root, _CHIPS_QUERY)
            cards = re.findall(rf"^\s*(\d+) +\d+ +{chip} ", listing, re.MULTILINE)
    except SensorError:
        return None
    return f"ascend{cards[0]}" if len(cards) == 1 else None


def _check(function: str, code: int) -> None:
    if code:
        failure = MemoryError if code in _OUT_OF_MEMORY else RuntimeError
        raise failure(f"acl.{function} failed with the code {code}")


def _value(function: str, answer: tuple[Any, int]) -> Any:
    _check(function, answer[1])
    return answer[0]
