"""Everything that touches a torch module: tracing it, and running it for comparison."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch

from accelbench.measure.feeds import Tensors

from .specs import Spec

OPSET = 17


def build_module(spec: Spec) -> Any:
    module = spec.build().eval()
    count = sum(parameter.numel() for parameter in module.parameters())
    if count != spec.trainable_parameters:
        raise ValueError(f"{spec.name} has {count} parameters, not {spec.trainable_parameters}")
    return module


def trace(spec: Spec, module: Any) -> onnx.ModelProto:
    """The module's graph, with each weight as an input that is named by its place in the module."""
    examples = {
        given.name: torch.zeros(given.shape, dtype=getattr(torch, given.dtype))
        for given in spec.inputs
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter writes IR 10, which the runtimes on many boards refuse.
        warnings.simplefilter("ignore", DeprecationWarning)
        # Tracing freezes checks on shapes. The comparison with torch shows that none matters.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        torch.onnx.export(
            module,
            (),
            file,
            kwargs=examples,
            dynamo=False,
            opset_version=OPSET,
            input_names=list(examples),
            output_names=list(spec.outputs),
            dynamic_axes={given.name: {given.batch_axis: "batch"} for given in spec.inputs},
            # Without these three, weights that start out equal are merged into one.
            export_params=False,
            keep_initializers_as_inputs=True,
            do_constant_folding=False,
        )
    return onnx.load_from_string(file.getvalue())


def load_weights(module: Any, weights: Tensors) -> None:
    """Give the module the weights of the folded graph: each BatchNorm only adds its bias."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.running_var.fill_(1 - layer.eps)
    state = module.state_dict()
    for name, values in weights.items():
        state[name].copy_(torch.tensor(values))


def run_module(module: Any, feed: Tensors, outputs: Sequence[str]) -> Tensors:
    with torch.no_grad():
        result = module(**{name: torch.tensor(values) for name, values in feed.items()})
    return {name: result[name].numpy() for name in outputs}
