"""Write everything that is shipped of the official models, except their reference values."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import ITEM_COUNT, Tensors, stack
from accelbench.zoo.assemble import assemble
from accelbench.zoo.catalogue import Facts
from accelbench.zoo.probes import input_items
from accelbench.zoo.weights import Weight

from .clean import clean
from .facts import describe
from .recipe import make_recipe
from .specs import SPECS, Spec
from .trace import build_module, load_weights, run_module, trace


def generate(folder: Path) -> None:
    (folder / "data").mkdir(exist_ok=True)
    catalogue = msgspec.json.encode([_export(spec, folder / "data") for spec in SPECS])
    (folder / "catalogue.json").write_bytes(msgspec.json.format(catalogue, indent=2) + b"\n")


def _export(spec: Spec, folder: Path) -> Facts:
    module = build_module(spec)
    model, shapes = clean(spec, trace(spec, module))
    weightless = model.SerializeToString()
    recipe = make_recipe(spec, shapes)
    file = b"".join(assemble(spec.name, weightless, recipe))
    facts = describe(spec, file)
    outputs = _sample_outputs(facts, file)
    load_weights(module, _read_weights(file, recipe))
    difference = _compare_with_torch(facts, module, outputs)

    (folder / f"{spec.name}.graph.pb").write_bytes(weightless)
    lines = b",\n".join(msgspec.json.encode(weight) for weight in recipe)
    (folder / f"{spec.name}.recipe.json").write_bytes(b"[\n" + lines + b"\n]\n")
    stacked: dict[str, Any] = {
        name: np.stack([item[name] for item in outputs]) for name in spec.outputs
    }
    np.savez(folder / f"{spec.name}.outputs.npz", **stacked)
    print(f"{spec.name}: {facts.sha256}, at most {difference:.1e} from torch")
    return facts


def _sample_outputs(facts: Facts, file: bytes) -> list[Tensors]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1  # So that the order of sums does not vary with the cores.
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = list(facts.outputs)
    return [dict(zip(names, session.run(names, item), strict=True)) for item in input_items(facts)]


def _read_weights(file: bytes, recipe: Sequence[Weight]) -> Tensors:
    tensors = {tensor.name: tensor for tensor in onnx.load_from_string(file).graph.initializer}
    return {weight.name: numpy_helper.to_array(tensors[weight.name]) for weight in recipe}


def _compare_with_torch(facts: Facts, module: Any, outputs: Sequence[Tensors]) -> float:
    """The largest difference from the module that the graph came from, which must pass as FP32."""
    order = list(range(ITEM_COUNT))
    feed = stack(
        input_items(facts), order, {given.name: given.batch_axis for given in facts.inputs}
    )
    expected = run_module(module, feed, list(facts.outputs))
    actual = stack(outputs, order, dict.fromkeys(facts.outputs, 0))
    deviation = worst_deviation([expected], [actual], [order], "fp32")
    if not deviation.passed:
        raise ValueError(f"{facts.name} does not compute what torch does: {deviation}")
    return max(float(np.abs(expected[name] - actual[name]).max()) for name in expected)
