"""What OpenVINO executes, from the runtime model of a compiled one."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from accelbench.backends.openvino.outline import Node
from accelbench.backends.openvino.properties import FLOATS
from accelbench.measure import precision
from accelbench.report import Placement

_ENDS = ("Input", "Const", "Output", "Result")
_MOVES = ("Reorder", "Convert", "Reshape", "Transpose", "Permute", "Gather", "Concatenation")
_PRODUCTS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul", "Gemm", "RNNSeq")
IN_ONNX = {"Convolution": "Conv", "Deconvolution": "ConvTranspose", "FullyConnected": "MatMul"}
_GENERATED = "Subgraph"  # A kernel that is compiled for a run of nodes, such as an attention.
_ATTENTION = "ScaledDotProductAttention"
_OWN_KERNELS = (_GENERATED, _ATTENTION, "RoPE")
_WITH_BODIES = ("If", "Loop", "TensorIterator", "condition", "loop")
_ONNX_PRODUCT = re.compile("Conv|MatMul|Gemm|Einsum|Attention")
_INTEGERS = ("u8", "i8")
_MOST_NAMED = 200


class Layer(NamedTuple):
    name: str
    kind: str
    precision: str  # As OpenVINO writes it, such as f32 or u8.
    kernel: str
    sources: list[str]  # The names of the nodes that went into it.


def executed(runtime_model: Any) -> list[Layer]:
    """In order, and without those that only rearrange weights, which is done once."""
    layers = []
    constant: set[str] = set()
    for op in runtime_model.get_ordered_ops():
        told = {key: value.astype(str) for key, value in op.get_rt_info().items()}
        kind = told.get("layerType")
        fed_by = {value.get_node().get_name() for value in op.input_values()}
        if kind == "Const" or (fed_by and fed_by <= constant and kind != "RandomUniform"):
            constant.add(op.get_name())
        elif kind and kind not in _ENDS:
            layers.append(
                Layer(
                    name=op.get_friendly_name(),
                    kind=kind,
                    precision=told.get("runtimePrecision", ""),
                    kernel=told.get("primitiveType", ""),
                    sources=told.get("originalLayersNames", "").split(","),
                )
            )
    return layers


def computed_in(
    layers: Sequence[Layer], nodes: Mapping[str, Node], hint: str | None, of_graph: str
) -> str | None:
    """The narrowest, or None where it cannot be seen."""
    found = {_arithmetic(layer, nodes, hint) for layer in layers}
    is_quantised = of_graph not in (*FLOATS.values(), "fp64")
    if is_quantised and "int8" not in found and any(one.kind in _WITH_BODIES for one in layers):
        return None
    known = [one for one in found if one]
    return functools.reduce(precision.narrowest, known) if known else None


def products(
    layers: Sequence[Layer], nodes: Mapping[str, Node], hint: str | None
) -> dict[str, int]:
    """How many of the layers that convolve or multiply matrices do so in each precision."""
    found = (_arithmetic(layer, nodes, hint) for layer in layers if _multiplies(layer, nodes))
    return _counted(filter(None, found))


def operators(layers: Sequence[Layer], nodes: Mapping[str, Node]) -> dict[str, int]:
    """By the ONNX operator that a layer begins with, so that they compare with the model's.

    One that OpenVINO added, or made of a whole pattern, keeps OpenVINO's name.
    """
    names, seen = [], set()
    for layer in layers:
        first = next(iter(_origins(layer, nodes)), None)
        if unnamed := _unnamed_product(layer, nodes):
            names += unnamed
        elif first is None or first in seen or layer.kind in _OWN_KERNELS:
            names.append(layer.kind)
        else:
            names.append(first.operator)
            seen.add(first)
    return _counted(names)


def fusions(layers: Sequence[Layer], nodes: Mapping[str, Node]) -> dict[str, int]:
    parts = (
        [*_unnamed_product(layer, nodes), *(node.operator for node in _origins(layer, nodes))]
        for layer in layers
    )
    return _counted("+".join(own) for own in parts if len(own) > 1)


def placement(layers: Sequence[Layer], *, on_cpu: bool) -> Placement:
    """One device is given the whole graph, but the GPU's plug-in has kernels for the host too."""
    is_left = [not on_cpu and "cpu_impl" in layer.kernel for layer in layers]
    left = [layer for layer, stays in zip(layers, is_left, strict=True) if stays]
    after = zip([True, *is_left], is_left, strict=False)
    return Placement(
        partitions=sum(before and not stays for before, stays in after),
        device_nodes=len(layers) - len(left),
        cpu_operators=_counted(layer.kind for layer in left),
        cpu_nodes=[f"{layer.name[:200]} ({layer.kind})" for layer in left[:_MOST_NAMED]],
    )


def _arithmetic(layer: Layer, nodes: Mapping[str, Node], hint: str | None) -> str | None:
    """OpenVINO gives the precision of a layer's inputs, which is not always what it computes in."""
    if layer.kind in _WITH_BODIES:  # Their layers are not listed, and follow the hint.
        return FLOATS.get(hint or "")
    if _multiplies(layer, nodes):
        if layer.precision in _INTEGERS:  # Elsewhere, bytes may be pixels or truth values.
            return "int8"
        # An attention's kernel takes f32, and rounds it inside.
        rounds = layer.kind not in _PRODUCTS and layer.precision == "f32" and hint
        return FLOATS.get(rounds or layer.precision)
    if layer.precision not in FLOATS or layer.kind in _MOVES:
        return None
    return FLOATS[layer.precision] if layer.precision == hint else "fp32"  # Else cast on entry.


def _multiplies(layer: Layer, nodes: Mapping[str, Node]) -> bool:
    if layer.kind != _GENERATED:
        return layer.kind in (*_PRODUCTS, _ATTENTION)
    return _names_a_product(layer, nodes)


def _unnamed_product(layer: Layer, nodes: Mapping[str, Node]) -> list[str]:
    """Its operator, if it lost its name, as one does when a batch norm is folded into it."""
    if layer.kind not in IN_ONNX or _names_a_product(layer, nodes):
        return []
    return [IN_ONNX[layer.kind]]


def _names_a_product(layer: Layer, nodes: Mapping[str, Node]) -> bool:
    return any(_ONNX_PRODUCT.search(node.operator) for node in _origins(layer, nodes))


def _origins(layer: Layer, nodes: Mapping[str, Node]) -> list[Node]:
    """A node that OpenVINO reads as several lends them its name, as in `NAME/WithoutBiases`."""
    found = (nodes.get(name) or nodes.get(name.rpartition("/")[0]) for name in layer.sources)
    return sorted(set(filter(None, found)))


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))
