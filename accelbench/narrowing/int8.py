"""An INT8 copy, in the QDQ form: each quantised tensor passes a pair of nodes that round it."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

# Read at import; without it the runtime uploads usage data, on Linux too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnx.version_converter
import onnxruntime
from onnxruntime import quantization

from accelbench.backends.base import CannotRunError
from accelbench.graph import census, file, opsets, walk
from accelbench.measure.feeds import Tensors
from accelbench.narrowing import source
from accelbench.narrowing.coverage import PRODUCTS
from accelbench.narrowing.task import Task

_FIRST_OPSET_PER_CHANNEL = 13
_CONVOLUTIONS = ("Conv", "ConvTranspose")
_BETWEEN_CONVOLUTIONS = (
    *("Relu", "Clip", "LeakyRelu", "Sigmoid", "Add", "Mul", "Concat", "Split", "Resize"),
    *("MaxPool", "AveragePool", "GlobalAveragePool"),
)


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, task: Task) -> None:
        self._items = task.take_items()

    def get_next(self) -> Tensors | None:
        return next(self._items, None)


def write(task: Task, fed: Collection[str]) -> None:
    options, folded = task.options, _folded(task, fed)
    chosen = choose_nodes(file.read_model(folded).graph)
    if not chosen:
        raise CannotRunError("it has no convolution or matrix product outside a branch or a loop")
    quantization.quantize_static(
        folded,
        task.target,
        _Reader(task),
        quant_format=quantization.QuantFormat[options["format"]],
        calibrate_method=quantization.CalibrationMethod[options["calibration"]],
        activation_type=quantization.QuantType[options["activations"]],
        per_channel=options["per_channel"] == "1",
        reduce_range=options["reduce_range"] == "1",
        op_types_to_quantize=sorted({node.op_type for node in chosen}),
        nodes_to_quantize=[node.name for node in chosen],
        use_external_data_format=source.is_large(folded),
        extra_options={
            "ActivationSymmetric": options["symmetric_activations"] == "1",
            "QuantizeBias": options["quantize_bias"] == "1",
            # The runtimes' integer products can give floats, which spares a rounding.
            "OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"],
        },
    )


def choose_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The products, and what joins convolutions, so that their maps stay in bytes throughout.

    The rest stays in floats. An attention mask adds -1e38 to scores near 1, and a range that held
    both would round every score to the same byte.
    """
    weights, chosen = walk.stored_names(graph), []
    maps: set[str] = set()
    for node in graph.node:
        operator, read = walk.operator(node), set(filter(None, node.input)) - weights
        if operator == "Resize":  # Its other inputs are sizes.
            read = {node.input[0]}
        is_between = operator in _BETWEEN_CONVOLUTIONS and read <= maps
        if read and (operator in PRODUCTS or is_between):
            chosen.append(node)
            if is_between or operator in _CONVOLUTIONS:
                maps.update(node.output)
    return chosen


def _folded(task: Task, fed: Collection[str]) -> Path:
    """With constants and batch norms folded into the weights, which are then what is rounded."""
    path, folded = Path(task.source), Path(task.folder, "folded.onnx")
    model = source.without_weights(path, fed)
    if (census.opset(model) or _FIRST_OPSET_PER_CHANNEL) < _FIRST_OPSET_PER_CHANNEL:
        model = onnx.version_converter.convert_version(model, _FIRST_OPSET_PER_CHANNEL)
    onnx.save(model, path)
    del model
    options = onnxruntime.SessionOptions()
    # The higher levels bring in operators that no other runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "folded.data"
    )
    options.add_session_config_entry("session.disable_prepacking", "1")
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    model = onnx.load(folded, load_external_data=False)
    _name_nodes(model.graph)
    opsets.drop_unused(model)
    onnx.save(model, folded)
    return folded


def _name_nodes(graph: onnx.GraphProto) -> None:
    """The quantiser is told of nodes by name, and a name is optional."""
    for index, node in enumerate(graph.node):
        node.name = node.name or f"unnamed {node.op_type} {index}"
