"""The seeded models must pass the output check when run rightly, and fail it otherwise.

`pytest -rP` on this file prints the margins that docs/models.md quotes.
"""

import functools
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

from accelbench.measure import feeds
from accelbench.measure.check import TOLERANCES, worst_deviation
from accelbench.zoo import probes


def open_session(model, *, optimised=True):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def logits_of(entry, session, dtype=np.float32):
    """A backend: from the items in a batch's rows to its logits."""
    items = probes.input_items(entry)

    def run(order):
        images = feeds.stack(items, order, {"pixel_values": 0})["pixel_values"]
        return session.run(["logits"], {"pixel_values": images.astype(dtype)})[0]

    return run


def right_logits(entry):
    return np.concatenate([outputs["logits"] for outputs in probes.sample_outputs(entry)])


def tolerance_used(entry, backend, batch, precision):
    orders, right = feeds.rounds(batch), right_logits(entry)
    expected = [{"logits": right[order]} for order in orders]
    actual = [{"logits": backend(order)} for order in orders]
    used = worst_deviation(expected, actual, orders, precision).used
    print(f"batch {batch} uses {used:.2g} of the {precision} tolerance")
    return used


@pytest.mark.parametrize("optimised", [False, True], ids=["plain", "optimised"])
def test_fp32_passes_with_a_wide_margin(entry, model_file, optimised):
    backend = logits_of(entry, open_session(model_file, optimised=optimised))
    for batch in (1, 2, 8):
        assert tolerance_used(entry, backend, batch, "fp32") < 0.02


def test_an_fp16_copy_passes(entry, model_file):
    model = onnx.load(model_file)
    for tensor in model.graph.initializer:
        halved = numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(halved, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    backend = logits_of(entry, open_session(model), np.float16)
    assert tolerance_used(entry, backend, 1, "fp16") < 0.25


@pytest.mark.parametrize("per_channel", [False, True], ids=["per-tensor", "per-channel"])
def test_a_static_int8_copy_passes(entry, model_file, tmp_path, per_channel):
    calibration = (
        {"pixel_values": image}
        for seed in ("calibration/0", "calibration/1")
        for image in probes.images(seed, entry.inputs[0].shape)
    )
    copy = tmp_path / "int8.onnx"
    quantization.quantize_static(
        model_file,
        copy,
        SimpleNamespace(get_next=functools.partial(next, calibration, None)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=per_channel,
    )
    backend = logits_of(entry, open_session(copy))
    assert tolerance_used(entry, backend, 1, "int8") < 0.75
    assert tolerance_used(entry, backend, 1, "fp32") > 1  # It really was quantised.


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("batch", [1, 2, 8])
def test_ignoring_the_input_fails(entry, batch, precision):
    right = right_logits(entry)
    for answer in (*right, right.mean(axis=0), np.zeros_like(right[0])):
        constant = np.tile(answer, (batch, 1))
        assert tolerance_used(entry, lambda _, rows=constant: rows, batch, precision) > 1


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("batch", [2, 4, 8])
def test_answering_every_row_with_the_first_fails(entry, batch, precision):
    right = right_logits(entry)
    assert tolerance_used(entry, lambda order: right[order[:1] * batch], batch, precision) > 1


def test_activations_are_far_from_denormal_and_from_fp16_overflow(entry, model_file):
    model = onnx.load(model_file)
    inner = [name for node in model.graph.node for name in node.output if name != "logits"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    session = open_session(model, optimised=False)
    smallest, largest = np.inf, 0.0
    for item in probes.input_items(entry):
        for activation in session.run(None, item):
            sizes = np.abs(activation)
            assert sizes.max() > 0.01  # No layer is dead.
            smallest = min(smallest, np.where(sizes > 0, sizes, np.inf).min())
            largest = max(largest, sizes.max())
    print(f"activations other than zero span {smallest:.1e} to {largest:.1f}")
    assert smallest > np.finfo(np.float32).smallest_normal * 1e10
    assert largest < np.finfo(np.float16).max / 1000
