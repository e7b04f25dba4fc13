"""A model compiled by OpenVINO, and the quickest honest way to call it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.backend_findings import Findings
from accelbench.backends.base import Session, Stages
from accelbench.backends.openvino.runtime import openvino
from accelbench.measure.feeds import Tensors

# NumPy lacks these, so they are held as float32, and OpenVINO converts them.
_NARROW_FLOATS = ("bf16", "f8e4m3", "f8e5m2")


class OpenVinoSession(Session):
    def __init__(
        self,
        compiled: Any,
        output_names: Callable[[], list[str]],
        read_back: Callable[[], Findings],
        *,
        is_one_of_several: bool,
    ) -> None:
        self._compiled, self._output_names, self._read_back = compiled, output_names, read_back
        self._is_one_of_several = is_one_of_several
        self.request = compiled.create_infer_request()

    def bind(self, feed: Tensors) -> Callable[[], object]:
        """The tensors are plain host memory, which a GPU or an NPU has to fetch in every call."""
        for port in self._compiled.inputs:
            name = next(name for name in port.get_names() if name in feed)
            self.request.set_tensor(port, _tensor(port.get_element_type(), feed[name]))
        return self._call()

    def stages(self) -> Stages:
        """A frame is written into the request's tensors, and its outputs are copied from them."""
        ports = (self.request.get_tensor(port) for port in self._compiled.inputs)
        pairs = [(tensor, openvino.Tensor(tensor.element_type, tensor.shape)) for tensor in ports]
        for tensor, frame in pairs:
            tensor.copy_to(frame)

        def prepare() -> None:
            for tensor, frame in pairs:
                frame.copy_to(tensor)

        return Stages(prepare=prepare, run=self._call(), read_back=self.outputs, in_call=False)

    def _call(self) -> Callable[[], object]:
        # The binding under the public wrapper, whose sorting of arguments a tiny model would show.
        binding, request = openvino._pyopenvino.InferRequest, self.request
        if not self._is_one_of_several:
            # No new inputs; outputs are views, not copies; strings stay undecoded.
            return functools.partial(binding.infer, request, {}, True, False)
        start, wait = functools.partial(binding.start_async, request, {}, None), request.wait

        # Only a call that is handed to the runtime is sure to get a stream and cores of its own.
        def call() -> None:
            start()
            wait()

        return call

    def outputs(self) -> Tensors:
        request = self.request
        return {name: _array(request.get_tensor(name)) for name in self._output_names()}

    def findings(self) -> Findings:
        found = self._read_back()
        call = "start_async, wait" if self._is_one_of_several else "infer"
        return replace(found, settings=found.settings | {"call": call})

    def sibling(self) -> Session:
        return OpenVinoSession(
            self._compiled, self._output_names, self._read_back, is_one_of_several=True
        )


def _tensor(element_type: Any, values: NDArray[Any]) -> Any:
    if values.dtype.kind in "OSU":
        return openvino.Tensor(values.astype(str))
    shape = openvino.Shape(values.shape)
    tensor = openvino.Tensor(element_type, shape)  # Its own memory, which is aligned.
    if element_type.get_type_name() in _NARROW_FLOATS:
        rounded = openvino.op.Constant(element_type, shape, values.ravel().tolist())
        rounded.get_tensor_view().copy_to(tensor)
    else:
        tensor.data[...] = values
    return tensor


def _array(tensor: Any) -> NDArray[Any]:
    name = tensor.element_type.get_type_name()
    if name == "string":
        return np.array(tensor.str_data)
    if name in _NARROW_FLOATS:
        return np.array(openvino.op.Constant(tensor).get_data(dtype=np.float32, copy=True))
    return np.array(tensor.data)
