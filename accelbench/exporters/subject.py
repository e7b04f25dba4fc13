"""The model to convert, with the inputs and the right answers that `bench run` would have."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from accelbench import preparation
from accelbench.backend_findings import Identity
from accelbench.backends.base import CannotRunError
from accelbench.backends.registry import choose
from accelbench.backends.vendors.ports import Array, Port
from accelbench.errors import InputError, one_line
from accelbench.exporters.vendor import Vendor, Wish
from accelbench.host import cpus
from accelbench.measure import feeds, reference, scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.conclude import official_entry
from accelbench.measure.feeds import Tensors
from accelbench.measure.figures import check_of
from accelbench.messages import Failed, Identified, Prepared
from accelbench.narrowing import calibration, narrow
from accelbench.report import Check
from accelbench.surgery.files import Source
from accelbench.zoo import condense, probes
from accelbench.zoo.digests import OnProgress


class Subject:
    """Keeps its files in `folder`."""

    def __init__(
        self, source: Source, vendor: Vendor, wish: Wish, folder: Path, on_progress: OnProgress
    ) -> None:
        self.label, self.vendor, self.wish = source.label, vendor, wish
        self._request, self._on_progress = source.request, on_progress
        self.prepared = _prepared(source, vendor, folder, on_progress)
        self.sha256 = self.prepared.artifact.sha256
        self.calibrated: str | None = None  # In words.
        self._calibration: list[Tensors] = []
        self._require_convertible()

    def batches(self, asked: Sequence[int] | None) -> list[int]:
        fixed = self.prepared.batches
        if fixed and asked and set(asked) != set(fixed):
            raise InputError(
                f"The batch of {self.label} is fixed at {fixed[0]}. "
                "Leave --batches out, or export the model with a free batch."
            )
        return sorted(set(asked or fixed or [1]))

    def calibrate(self) -> None:
        """The slow part of preparing, once nothing is left to refuse."""
        prepared, precision = self.prepared, self.wish.precision
        if prepared.precision != precision and precision == "int8":
            items, self.calibrated = calibration.gather(prepared, self._request)
            self._calibration = [] if self.vendor.narrowed_for else items
        if prepared.precision != precision and self.vendor.narrowed_for:
            try:
                self.prepared = narrow(prepared, self._request, precision, self._on_progress)
            except CannotRunError as error:
                why = error.reason.detail.partition(". Drop --precision")[0]
                raise InputError(f"{self.label}: {why}. Give --precision fp32.") from None
        if self.wish.normalisation:
            self._round_to_pixels()

    def inputs(self, batch: int) -> list[Port]:
        return [
            Port(
                name=one.name,
                dtype=one.dtype,
                shape=tuple(
                    size * batch if axis == one.batch_axis and not self._is_whole else size
                    for axis, size in enumerate(one.shape)
                ),
            )
            for one in self.prepared.model.inputs
        ]

    def calibration_calls(self, batch: int) -> list[Tensors]:
        items, rows = self._calibration, 1 if self.prepared.batches else batch
        axes = {one.name: one.batch_axis for one in self.prepared.model.inputs}
        calls = [
            feeds.stack(items, [(first + row) % len(items) for row in range(rows)], axes)
            for first in range(0, len(items), rows)
        ]
        if not self.wish.normalisation:
            return calls
        return [
            {
                name: np.moveaxis(np.rint(self._pixels(one)), -1, 1).astype(np.float32, order="C")
                for name, one in call.items()
            }
            for call in calls
        ]

    def checked_calls(self, batch: int) -> list[Tensors]:
        """As the vendor's simulator takes them."""
        calls, simulated = list(self._files(batch).feeds()), self.vendor.simulated
        if not (self.wish.normalisation and simulated):
            return calls
        return [
            {name: simulated(self.wish, self._pixels(one)) for name, one in call.items()}
            for call in calls
        ]

    def check(self, batch: int, answers: Sequence[Sequence[Array]]) -> Check:
        """Each call's are in the order of the model's outputs. Raises `NoReference`."""
        files, model = self._files(batch), self.prepared.model
        names = [one.name for one in self.prepared.outputs]
        if entry := official_entry(model):
            expected = probes.stacked_outputs(entry, files.orders, names)
        else:
            threads = cpus.default_threads(cpus.allowed_cpus())
            expected = reference.computed(Path(self.prepared.path), files, threads)
        actual = [
            condense.as_checked(model, dict(zip(names, one, strict=False))) for one in answers
        ]
        return check_of(worst_deviation(expected, actual, files.orders, self.wish.precision))

    @property
    def _is_whole(self) -> bool:
        return bool(self.prepared.model.fixed_batch)

    def _files(self, batch: int) -> scratch.Scratch:
        return scratch.Scratch(self.prepared.scratch, self.prepared.model, batch)

    def _pixels(self, values: Array) -> Array:
        assert self.wish.normalisation
        return self.wish.normalisation.to_pixels(np.moveaxis(values, 1, -1))

    def _round_to_pixels(self) -> None:
        """The source is then judged on the images that the file really receives."""
        normalisation, yuv_range = self.wish.normalisation, self.wish.yuv_range
        assert normalisation

        def received(values: Array) -> Array:
            restored = normalisation.as_received(np.moveaxis(values, 1, -1), yuv_range)
            return np.ascontiguousarray(np.moveaxis(restored, -1, 1), values.dtype)

        folder = Path(self.prepared.scratch)
        items = scratch.load_items(folder)
        scratch.save_items(folder, [{k: received(v) for k, v in one.items()} for one in items])
        self.prepared = replace(self.prepared, model=replace(self.prepared.model, weights="own"))

    def _require_convertible(self) -> None:
        own, inputs = self.prepared.precision, self.prepared.model.inputs
        is_kept = bool(self.vendor.narrowed_for) and own in self.vendor.precisions
        if own != "fp32" and not (is_kept and own == self.wish.precision):
            raise InputError(
                f"{self.label} is {own} already. Give the fp32 file"
                + f", or --precision {own}" * is_kept
                + "."
            )
        if texts := [one.name for one in inputs if one.dtype == "string"]:
            raise InputError(
                f"The input {one_line(texts[0], 60)} is text, which no vendor's file takes. "
                "Start the model after it, with `bench cut --from`."
            )
        if not self.wish.normalisation:
            return
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].dtype == "float32" else []
        if len(shape) != 4 or shape[1] != 3:
            raise InputError(
                f"A normalisation needs one input, of floats as Nx3xHxW, which {self.label} does "
                "not have. Drop --option."
            )
        if self.wish.yuv_range and (shape[2] % 2 or shape[3] % 2):
            raise InputError(
                f"NV12 needs even sizes, and {self.label} takes {shape[2]}x{shape[3]}. Drop --nv12."
            )


def _prepared(source: Source, vendor: Vendor, folder: Path, on_progress: OnProgress) -> Prepared:
    runtime = Identified(
        backend=choose(vendor.narrowed_for or "onnxruntime", {}, 1),
        identity=Identity(version=""),
        python_version="",
        hardware="",
        reads=(),
        compiles=False,
        converts=False,
    )
    prepared = preparation.prepare(source.request, runtime, folder, on_progress)
    if isinstance(prepared, Failed):
        raise InputError(f"{source.label} cannot be prepared: {prepared.reason.detail}")
    return prepared
