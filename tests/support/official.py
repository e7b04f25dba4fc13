"""Build official models, run them, and judge a backend as the output check does."""

import functools
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace
from onnxruntime import quantization

from accelbench import paths
from accelbench.measure import feeds
from accelbench.measure.check import worst_deviation
from accelbench.zoo import cache, catalogue, probes
from accelbench.zoo.condense import condense

VARIANTS = [one for entry in catalogue.entries() for one in catalogue.variants(entry).values()]
SMALL = [catalogue.find(name) for name in ("resnet50", "mobilenetv2", "gte")]


class Built(NamedTuple):
    entry: catalogue.Entry
    path: Path


@contextmanager
def build(entry, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(paths.HOME_VARIABLE, str(home))
        cache.ensure(entry)
        files = cache.files(entry)
    yield Built(entry, files[0])
    for file in files:
        file.unlink()


def open_session(model, *, optimised=True):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def backend(entry, session, change_feed=lambda feed: feed):
    """From the items in a batch's rows to its outputs, as they are checked."""
    items, names = probes.input_items(entry), list(entry.outputs)

    def run(order):
        feed = change_feed(feeds.stack(items, order, dict.fromkeys(entry.probes, 0)))
        return condense(dict(zip(names, session.run(names, feed), strict=True)))

    return run


@functools.cache
def _samples(name, weights):
    return probes.sample_outputs(catalogue.with_weights(catalogue.find(name), weights))


def right_outputs(entry, order):
    return feeds.stack(_samples(entry.name, entry.weights), order, dict.fromkeys(entry.outputs, 0))


def tolerance_used(entry, run, batch, precision):
    orders = feeds.rounds(batch)
    expected = [right_outputs(entry, order) for order in orders]
    used = worst_deviation(expected, [run(order) for order in orders], orders, precision).used
    print(f"{entry.label}, batch {batch}, uses {used:.2g} of the {precision} tolerance")
    return used


def int8_tolerance_used(model, folder, *, per_channel):
    """Calibrated on ten inputs that are not the probes."""
    others = (replace(model.entry, name=f"calibration/{number}") for number in range(2))
    calibration = (item for other in others for item in probes.input_items(other))
    quantization.quantize_static(
        model.path,
        folder / "int8.onnx",
        SimpleNamespace(get_next=functools.partial(next, calibration, None)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=per_channel,
    )
    run = backend(model.entry, open_session(folder / "int8.onnx"))
    once = functools.cache(lambda item: run([item]))
    assert tolerance_used(model.entry, lambda order: once(*order), 1, "fp32") > 1  # Quantised.
    return tolerance_used(model.entry, lambda order: once(*order), 1, "int8")


def assert_an_fp16_copy_passes(model):
    halved = onnx.load(model.path)
    scales = {node.input[2] for node in halved.graph.node if node.op_type == "Resize"}
    for tensor in halved.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.name not in scales:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for kind in (value.type.tensor_type for value in (*halved.graph.input, *halved.graph.output)):
        if kind.elem_type == onnx.TensorProto.FLOAT:
            kind.elem_type = onnx.TensorProto.FLOAT16
    for cast in (node.attribute[0] for node in halved.graph.node if node.op_type == "Cast"):
        if cast.i == onnx.TensorProto.FLOAT:
            cast.i = onnx.TensorProto.FLOAT16

    def halve(feed):
        return {k: v.astype(np.float16) if v.dtype.kind == "f" else v for k, v in feed.items()}

    run = backend(model.entry, open_session(halved), halve)
    assert tolerance_used(model.entry, run, 1, "fp16") < 0.25


def activations(graph):
    """What depends on the inputs' values. With the batch fixed, the rest are constants."""
    inputs, found = {value.name for value in graph.input}, set()
    for node in graph.node:
        if node.op_type != "Shape" and any(name in inputs or name in found for name in node.input):
            found.update(node.output)
    return found


def assert_activations_are_tame(model):
    """No layer is dead, and none is denormal in FP32 or near overflow in FP16."""
    opened = onnx.load(model.path)
    inner = [name for node in opened.graph.node for name in node.output]
    opened.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in inner if name not in model.entry.outputs
    )
    session, varying = open_session(opened, optimised=False), activations(opened.graph)
    smallest, largest = np.inf, 0.0
    for item in probes.input_items(model.entry)[1:3]:
        for name, activation in zip(inner, session.run(inner, item), strict=True):
            if activation.dtype.kind == "f":
                sizes = np.abs(activation)
                assert sizes.max() > 0.001 or name not in varying, name
                smallest = min(smallest, sizes.min(where=sizes > 0, initial=np.inf))
                largest = max(largest, sizes.max())
    print(f"{model.entry.label}: activations other than zero span {smallest:.1e} to {largest:.1f}")
    assert smallest > np.finfo(np.float32).smallest_normal * 1e10
    assert largest < np.finfo(np.float16).max / 100
