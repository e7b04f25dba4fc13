"""Count multiply-accumulates: those of convolutions and matrix products, in any precision.

Biases, normalisation and activations are left out, as in published figures.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from accelbench.graph import fused, walk
from accelbench.graph.schema import onnx
from accelbench.graph.shapes import Dims, Shapes
from accelbench.graph.walk import attribute, operand

Known = Mapping[str, Dims]
Rule = Callable[[onnx.NodeProto, Known], int]

_MAY_MULTIPLY = re.compile(r"Conv|MatMul|Gemm|Attention|DFT|STFT|SVM|^Det$")


class Count(NamedTuple):
    macs: int  # A lower bound, if anything is uncounted.
    uncounted: Counter[str]  # Nodes, by their operator and the reason.


def count(model: onnx.ModelProto, inputs: Mapping[str, Sequence[int]]) -> Count:
    """For one call of a flattened model with inputs of these shapes."""
    try:
        return in_graph(model.graph, Shapes(model, inputs))
    except (IndexError, TypeError, AttributeError):
        return Count(0, Counter(["graph: a node has the wrong operands or attributes"]))


def in_graph(graph: onnx.GraphProto, shapes: Shapes) -> Count:
    return in_nodes(graph.node, shapes)


def in_nodes(nodes: Iterable[onnx.NodeProto], shapes: Shapes) -> Count:
    total, uncounted = 0, Counter[str]()
    for node in nodes:
        macs, why_not = 0, ""
        is_known = node.domain in ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
        if next(walk.subgraphs(node), None) is not None:
            macs, why_not = _in_subgraphs(node, shapes, uncounted)
        elif is_known and node.op_type in _RULES:
            try:
                macs = _RULES[node.op_type](node, shapes.dims)
            except (LookupError, ValueError, TypeError, AttributeError):
                why_not = "shapes known only at run time"
        elif (
            not is_known
            or _MAY_MULTIPLY.search(node.op_type)
            or (node.domain == "com.microsoft" and not fused.is_free_of_products(node))
        ):
            why_not = "no counting rule"
        total += macs
        if why_not:
            uncounted[f"{walk.operator(node)}: {why_not}"] += 1
    return Count(total, uncounted)


def _in_subgraphs(node: onnx.NodeProto, shapes: Shapes, uncounted: Counter[str]) -> tuple[int, str]:
    inner = shapes.branches(node) if node.op_type == "If" else walk.subgraphs(node)
    counts = [in_graph(graph, shapes) for graph in inner]
    for one in counts:
        uncounted.update(one.uncounted)
    macs = [one.macs for one in counts] or [0]
    if node.op_type == "If":
        return min(macs), "the data picks the branch" * (min(macs) != max(macs))
    if node.output and node.output[0] in shapes.turns:
        return macs[0] * shapes.turns[node.output[0]], ""
    return 0, "turns known only at run time" * any(macs)


def _convolution(weight: int) -> Rule:
    return lambda node, dims: _size(dims, node.output[0]) * math.prod(dims[node.input[weight]][1:])


def _size(dims: Known, name: str) -> int:
    return math.prod(dims[name])


def _transposed_convolution(node: onnx.NodeProto, dims: Known) -> int:
    return _size(dims, node.input[0]) * math.prod(dims[node.input[1]][1:])


def _product(node: onnx.NodeProto, dims: Known) -> int:
    left = fused.matrices(node, dims)[0] if node.op_type == "FusedMatMul" else dims[node.input[0]]
    transposed = "Gemm" in node.op_type and attribute(node, "transA")
    return _size(dims, node.output[0]) * left[0 if transposed else -1]


def _einsum(node: onnx.NodeProto, dims: Known) -> int:
    """Operands are multiplied in from the left, and an index is summed once nothing needs it."""
    operands, arrow, result = attribute(node, "equation").decode().replace(" ", "").partition("->")
    terms = operands.split(",")
    if not arrow:
        result = "".join(letter for letter in operands if operands.count(letter) == 1)
    sizes: dict[str, int] = {}
    stacks = []
    for term, name in zip(terms, node.input, strict=True):
        before, _, after = term.partition("...")
        shape, end = dims[name], len(dims[name]) - len(after)
        stacks.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            sizes[letter] = max(size, sizes.get(letter, 0))
    sizes["."] = math.prod(np.broadcast_shapes(*stacks))
    total, held = 0, set(terms[0])
    for index, term in enumerate(terms[1:], 2):
        held |= set(term)
        total += math.prod(sizes[letter] for letter in held)
        held &= set("".join(terms[index:]) + result + ".")
    return total


def _recurrent(node: onnx.NodeProto, dims: Known) -> int:
    steps = math.prod(dims[node.input[0]][:2])
    return steps * (_size(dims, node.input[1]) + _size(dims, node.input[2]))


def _attention(node: onnx.NodeProto, dims: Known) -> int:
    """Queries by keys and weights by values, with nothing taken off for a causal mask."""
    query, outputs = dims[node.input[0]], _size(dims, node.output[0])
    past = operand(node, _PAST[node.op_type])
    earlier = dims[past][-2] if past else 0
    if node.op_type == "GroupQueryAttention":
        return 2 * outputs * (earlier + query[1])
    if node.domain != "com.microsoft" or node.op_type == "MultiHeadAttention":
        return (math.prod(query) + outputs) * (earlier + dims[node.input[1]][-2])
    rows, weights = math.prod(query[:2]), dims[node.input[1]]
    width: int = attribute(node, "qkv_hidden_sizes", [weights[1] // 3])[0]
    return rows * math.prod(weights) + (rows * width + outputs) * (earlier + query[1])


def _linear(node: onnx.NodeProto, dims: Known) -> int:
    return math.prod(dims[node.input[0]][:-1]) * len(attribute(node, "coefficients"))


_PAST = {"Attention": 4, "QAttention": 8, "MultiHeadAttention": 6, "GroupQueryAttention": 3}
_PRODUCTS = (
    *("MatMul", "MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat", "QLinearMatMul"),
    *("DynamicQuantizeMatMul", "FusedMatMul", "MatMulNBits", "MatMulBnb4"),
    *("Gemm", "FusedGemm", "QGemm"),
)
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv", "FusedConv"), _convolution(weight=1)),
    "QLinearConv": _convolution(weight=3),
    "ConvTranspose": _transposed_convolution,
    **dict.fromkeys(_PRODUCTS, _product),
    "Einsum": _einsum,
    **dict.fromkeys(walk.RECURRENT, _recurrent),
    **dict.fromkeys(_PAST, _attention),
    **dict.fromkeys(("LinearClassifier", "LinearRegressor"), _linear),
}
