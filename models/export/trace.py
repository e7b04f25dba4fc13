"""Everything that touches a torch module: tracing it, and running it for comparison."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable
from typing import Any

import onnx
import torch
from transformers.initialization import no_init_weights

from accelbench.measure.feeds import Tensors

from .spec import Spec

OPSET = 17


def build_module(spec: Spec) -> Any:
    """Its weights are never written, so even the largest takes next to no memory."""
    with no_init_weights():
        module = spec.build()
    module.tie_weights()
    module.set_attn_implementation("eager")
    count = sum(parameter.numel() for parameter in module.parameters())
    if count != spec.trainable_parameters:
        raise ValueError(f"{spec.name} has {count} parameters, not {spec.trainable_parameters}")
    for name, layer in list(module.named_modules()):
        if "FrozenBatchNorm" in type(layer).__name__:  # It would be traced as bare arithmetic.
            module.set_submodule(name, torch.nn.BatchNorm2d(len(layer.weight)))
    return module.eval()


def trace(spec: Spec, module: Any) -> onnx.ModelProto:
    """The module's graph, with each weight as an input that is named by its place in the module."""
    inputs = [one.given for one in spec.inputs]
    names = [given.name for given in inputs]

    def forward(*tensors: Any) -> tuple[Any, ...]:
        arguments = dict(zip(names, tensors, strict=True))
        result = spec.call(module, {**arguments, **spec.ready_made(arguments)})
        return tuple(result[name] for name in spec.outputs)

    root = torch.nn.Module()  # With the module's own children, so that their names get no prefix.
    root._modules, root._parameters, root.forward = module._modules, module._parameters, forward
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The newer exporter writes IR 10, which the runtimes on many boards refuse.
        warnings.simplefilter("ignore", DeprecationWarning)
        # Tracing freezes checks on shapes. The comparison with torch shows that none matters.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.filterwarnings("ignore", "Exporting aten::index")  # About negative indices.
        torch.onnx.export(
            root.eval(),
            tuple(torch.ones(given.shape, dtype=getattr(torch, given.dtype)) for given in inputs),
            file,
            dynamo=False,
            opset_version=OPSET,
            input_names=names,
            output_names=list(spec.outputs),
            dynamic_axes={name: {0: "batch"} for name in names},
            # Without these three, weights that start out equal are merged into one.
            export_params=False,
            keep_initializers_as_inputs=True,
            do_constant_folding=False,
        )
    return onnx.load_from_string(file.getvalue())


def load_weights(module: Any, weights: Iterable[tuple[str, Any]]) -> None:
    """Give the module the weights of the folded graph: each BatchNorm only adds its bias."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.running_var.fill_(1 - layer.eps)
    for name, values in weights:
        parameter = module.get_parameter(name)
        parameter.data = torch.from_numpy(values).reshape(parameter.shape)


def run_module(spec: Spec, module: Any, feed: Tensors) -> Tensors:
    with torch.no_grad():
        result = spec.call(module, {name: torch.tensor(values) for name, values in feed.items()})
    return {name: result[name].numpy() for name in spec.outputs}
