"""From the ONNX model's inputs to what a vendor's file takes, and from its outputs back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from accelbench.backends.base import CannotRunError
from accelbench.backends.vendors import matching, pixels
from accelbench.backends.vendors.matching import TO_NCHW, TO_NHWC, MismatchError, Pair
from accelbench.backends.vendors.ports import (
    BFLOAT16,
    FREE,
    Array,
    Port,
    Shape,
    described,
    from_bfloat16,
    to_bfloat16,
)
from accelbench.declaration import Declared
from accelbench.errors import InputError
from accelbench.measure.feeds import Tensors
from accelbench.report import ModelInput

_LAYOUTS: dict[Shape, str] = {TO_NHWC: "NHWC", TO_NCHW: "NCHW"}
_GIVE_NORMALISATION = (
    "Give the one that is built into it: --option normalisation=imagenet, or mean=... and std=..."
)


class Codec:
    """Raises `MismatchError`, or `InputError` where the options can mend it."""

    def __init__(
        self,
        ports: tuple[Sequence[Port], Sequence[Port]],
        inputs: Sequence[ModelInput],
        outputs: Sequence[Declared],
        options: Mapping[str, str],
    ) -> None:
        self._inputs = {one.name: one for one in inputs}
        self._outputs = {one.name: one for one in outputs}
        self._normalisation = pixels.asked(options)
        self._yuv_range = options.get("yuv_range", "full")
        taken = matching.pair_up(ports[0], {one.name: _any_batch(one) for one in inputs}, "input")
        self._images = {pair.name for pair in taken if self._takes_pixels(pair)}
        if self._normalisation and not self._images:
            raise InputError(
                "A normalisation was given, but no input of the model is an image of floats with "
                "1 or 3 channels. Drop the option."
            )
        self._taken = [_as_uint8(one) if one.name in self._images else one for one in taken]
        self._given = matching.pair_up(ports[1], {o.name: _declared(o) for o in outputs}, "output")
        for pair in self._quantities():
            if not pair.port.is_float and not pair.port.quantisation:
                raise MismatchError(
                    f"holds {pair.port} as {pair.port.dtype} with no scale, and the model as floats"
                )

    @property
    def batch(self) -> int | None:
        axes = ((pair, self._inputs[pair.name].batch_axis) for pair in self._taken)
        sizes = {pair.fit.shape[axis] for pair, axis in axes if axis is not None} - {FREE}
        if len(sizes) > 1:
            raise MismatchError(
                f"has inputs at the batches {' and '.join(map(str, sorted(sizes)))}"
            )
        return min(sizes, default=None)

    @property
    def is_8_bit(self) -> bool:
        """Whether floats are quantised to 8 bits at either end. Pixels always are."""
        ports = (pair.port for pair in self._quantities())
        return any(port.storage.itemsize == 1 or port.becomes_8_bit for port in ports)

    def encode(self, feed: Tensors) -> list[Array]:
        """In the order of the ports, each as it lies in memory."""
        return [self._encoded(pair, feed[pair.name]) for pair in self._taken]

    def decode(self, stored: Sequence[Array]) -> Tensors:
        pairs = zip(self._given, stored, strict=True)
        return {pair.name: self._decoded(pair, array) for pair, array in pairs}

    def as_received(self, item: Tensors) -> Tensors | None:
        """The images as their pixels leave them. Encoding these loses nothing more."""
        if not (normalisation := self._normalisation):
            return None
        seen = dict(item)
        for pair in (pair for pair in self._taken if pair.name in self._images):
            values, axis = item[pair.name], self._channel_axis(pair)
            yuv_range = self._yuv_range if pair.port.image == "nv12" else None
            restored = normalisation.as_received(np.moveaxis(values, axis, -1), yuv_range)
            seen[pair.name] = np.ascontiguousarray(np.moveaxis(restored, -1, axis), values.dtype)
        return seen

    def settings(self) -> dict[str, str]:
        ends = (("input", self._taken), ("output", self._given))
        told = {
            f"{role} {described(pair.name, None)}": ", ".join(self._words(pair, role))
            for role, pairs in ends
            for pair in pairs
        }
        return told | {"encoding": "of inputs and outputs is outside the timed call"}

    def _quantities(self) -> Iterator[Pair]:
        """The tensors that are floats in the model, and are not fed as pixels."""
        for pair in self._taken:
            if "float" in self._inputs[pair.name].dtype and pair.name not in self._images:
                yield pair
        yield from (pair for pair in self._given if "float" in self._outputs[pair.name].dtype)

    def _channel_axis(self, pair: Pair) -> int:
        return 1 if self._inputs[pair.name].shape[1] in (1, 3) else 3

    def _takes_pixels(self, pair: Pair) -> bool:
        port, own = pair.port, self._inputs[pair.name]
        channels = own.shape[self._channel_axis(pair)] if len(own.shape) == 4 else 0
        is_image = "float" in own.dtype and channels in (1, 3)
        if port.image == "nv12":
            sizes = np.delete(own.shape, [0, self._channel_axis(pair)]) if is_image else [1]
            if channels != 3 or any(size % 2 for size in sizes):
                raise MismatchError(f"takes {port} as NV12, which needs RGB floats of even sizes")
        if not is_image:
            return False
        if not self._normalisation:
            if port.image or (port.dtype == "uint8" and not port.quantisation):
                raise InputError(
                    f"The artifact takes {port} as pixels, so it needs a normalisation. "
                    + _GIVE_NORMALISATION
                )
            return False
        if max(len(self._normalisation.mean), len(self._normalisation.std)) > channels:
            raise InputError(f"{port} has one channel. Give one number each for mean and std.")
        return True

    def _pixels(self, pair: Pair, values: Array) -> Array:
        assert self._normalisation
        exact = self._normalisation.to_pixels(np.moveaxis(values, self._channel_axis(pair), -1))
        is_nv12 = pair.port.image == "nv12"
        return pixels.to_nv12(exact, self._yuv_range) if is_nv12 else np.rint(exact)

    def _encoded(self, pair: Pair, values: Array) -> Array:
        port = pair.port
        if not all(
            want in (FREE, size) for want, size in zip(pair.fit.shape, values.shape, strict=True)
        ):
            given = described(pair.name, values.shape)
            raise CannotRunError(f"the artifact takes {port}, not {given}", "shape")
        if pair.name in self._images:
            values = self._pixels(pair, values)
            if port.image == "nv12":
                return np.ascontiguousarray(values)
            values = np.moveaxis(values, -1, self._channel_axis(pair))
        values = values.transpose(pair.fit.axes) if pair.fit.axes else values
        if values.ndim != len(port.shape):
            values = values.reshape(port.shape)
        stored = _stored(port, values)
        if values.dtype.kind != "f" and not np.array_equal(_meant(port, stored), values):
            raise CannotRunError(
                f"the values of {pair.name} do not fit the artifact's {port.dtype}"
            )
        if port.padded:
            widths = [(0, room - size) for size, room in zip(port.shape, port.padded, strict=True)]
            stored = np.pad(stored, widths)
        return np.asarray(stored, order="C")

    def _decoded(self, pair: Pair, stored: Array) -> Array:
        port, declared = pair.port, self._outputs[pair.name]
        if port.padded:
            stored = stored[tuple(slice(size) for size in port.shape)]
        values = _meant(port, stored)
        # Only now are free sizes known. One that does not fit is left for the check to name.
        if fit := matching.fit(replace(port, shape=values.shape), _declared(declared)):
            values = values.transpose(np.argsort(fit.axes)) if fit.axes else values
            values = values.reshape(fit.shape)
        if "float" in declared.dtype:
            return np.array(values, "f8" if declared.dtype == "float64" else "f4", order="C")
        whole = np.rint(values) if values.dtype.kind == "f" else values
        return np.array(whole, declared.dtype, order="C")

    def _words(self, pair: Pair, role: str) -> Iterator[str]:
        port, scaled = pair.port, pair.port.quantisation
        yield str(port)
        yield f"NV12 (BT.601, {self._yuv_range} range)" if port.image == "nv12" else port.dtype
        if pair.fit.axes and port.image != "nv12":
            yield _LAYOUTS[pair.fit.axes]
        if port.padded:
            yield described("padded", port.padded)
        if scaled and len(scaled.scales) > 1:
            yield f"a scale for each of axis {scaled.axis}"
        elif scaled:
            yield f"scale {scaled.scales[0]:g} and zero point {scaled.zero_points[0]}"
        if role == "input" and pair.name in self._images:
            yield f"pixels for {self._normalisation}"
        if pair.by != "name":
            yield f"matched by {pair.by}"


def _any_batch(one: ModelInput) -> Shape:
    return tuple(FREE if axis == one.batch_axis else size for axis, size in enumerate(one.shape))


def _declared(one: Declared) -> Shape | None:
    if one.shape is None:
        return None
    return tuple(size if isinstance(size, int) else FREE for size in one.shape)


def _as_uint8(pair: Pair) -> Pair:
    return (
        replace(pair, port=replace(pair.port, dtype="uint8"))
        if pair.port.also_takes_uint8
        else pair
    )


def _stored(port: Port, values: Array) -> Array:
    if port.quantisation:
        return port.quantisation.quantise(values, port.storage)
    with np.errstate(over="ignore"):
        return to_bfloat16(values) if port.dtype == BFLOAT16 else values.astype(port.storage)


def _meant(port: Port, stored: Array) -> Array:
    if port.quantisation:
        return port.quantisation.dequantise(stored)
    return from_bfloat16(stored) if port.dtype == BFLOAT16 else stored
