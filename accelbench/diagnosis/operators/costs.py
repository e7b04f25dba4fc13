"""The MACs and bytes of what a runtime executed, from its shapes and the ONNX graph's counts."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from accelbench.backend_findings import Executed, Operand
from accelbench.diagnosis.operators.planned import Node

_CONVOLUTION, _MATRICES = re.compile("Conv(?!ert)"), re.compile("MatMul|Gemm")
_MULTIPLIES = re.compile(
    "Conv(?!ert)|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN|DFT|STFT|SVM|^Linear"
)
_GENERATED = "Subgraph"  # OpenVINO's kernel for a run of nodes, which may or may not multiply.
_WITH_BODIES = ("If", "Loop", "TensorIterator", "condition", "loop")  # Whose nodes are not listed.
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Shape", "Size")
_PICKS = re.compile("^Gather|Slice$|^Embed")  # They read no more than they write.
# What runtimes add to the name of a node or of its output.
_RENAMED = re.compile(r"^fused |(_nchwc|_token_\d+|_quant|/WithoutBiases|/\w+Fusion/?)+$")


class Cost(NamedTuple):
    """For one call. None where it cannot be told."""

    macs: int | None
    activation_bytes: int | None
    weight_bytes: int

    @property
    def moved_bytes(self) -> int | None:
        return None if self.activation_bytes is None else self.activation_bytes + self.weight_bytes


def size_bytes(operands: Iterable[Operand]) -> int:
    return sum(math.prod(one.shape) * _bits(one.dtype) for one in operands) // 8


def of_node(node: Node) -> Cost:
    return Cost(node.macs, *_bytes(node.operator, node.inputs, node.outputs, node.weight_bytes))


def of_executed(executed: Sequence[Executed], nodes: Sequence[Node]) -> list[Cost]:
    products = _Products(nodes)
    found = [_cost(one, products) for one in executed]
    counted = sum(node.macs or 0 for node in nodes if not node.is_inner)
    if sum(cost.macs or 0 for cost in found) >= counted:
        return found
    # A product that no operator holds, such as one with no name, may lie in any partition.
    return [
        cost._replace(macs=None) if one.is_partition else cost
        for one, cost in zip(executed, found, strict=True)
    ]


class _Products:
    """The graph's nodes that multiply."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._by_name: dict[str, Node] = {}
        self._by_ends: defaultdict[tuple[int, int], list[Node]] = defaultdict(list)
        self._by_reader: dict[str, Node] = {}
        self._claimed: set[int] = set()
        self._alike: dict[tuple[str, tuple[int, int]], list[Node]] = {}
        self.uncounted = {node.operator for node in nodes if node.macs is None}
        for node in (one for one in nodes if one.macs != 0):
            self._by_name |= dict.fromkeys(filter(None, (*node.results, node.name)), node)
            if not node.weight_bytes:
                self._by_reader |= dict.fromkeys(filter(None, node.readers), node)
            if node.inputs and node.outputs:
                self._by_ends[_ends(node.inputs, node.outputs)].append(node)

    def claim(self, names: Iterable[str]) -> list[Node]:
        """Each once, since a runtime may name a node in several of its layers."""
        found = []
        for name in names:
            node = self._by_name.get(name) or self._by_name.get(_RENAMED.sub("", name))
            if node and id(node) not in self._claimed:
                self._claimed.add(id(node))
                found.append(node)
        return found

    def read_by(self, names: Iterable[str]) -> list[Node]:
        """Products of two activations, still unclaimed, that nodes of these names take."""
        return self.claim(self._by_reader[n].results[0] for n in names if n in self._by_reader)

    def alike(self, one: Executed) -> list[Node]:
        """A node of its kind and sizes, if all such nodes cost the same."""
        if not (one.inputs and one.outputs):
            return []
        is_convolution = _CONVOLUTION.search(one.operator)
        kind = _CONVOLUTION.pattern if is_convolution else re.escape(one.operator)
        ends = _ends(one.inputs, one.outputs)
        if (kind, ends) not in self._alike:
            found = [node for node in self._by_ends[ends] if re.search(kind, node.operator)]
            self._alike[kind, ends] = found[:1] if len({node.macs for node in found}) == 1 else []
        return self._alike[kind, ends]


def _ends(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> tuple[int, int]:
    return math.prod(inputs[0].shape), math.prod(outputs[0].shape)


def _cost(one: Executed, products: _Products) -> Cost:
    multiplies = bool(_MULTIPLIES.search(one.operator))
    macs: int | None = 0
    weight_bytes = one.weight_bytes
    activation_bytes, seen_bytes = _bytes(one.operator, one.inputs, one.outputs, weight_bytes)
    unseen_bytes = 0
    if multiplies or one.is_partition or one.operator in (_GENERATED, *_WITH_BODIES):
        nodes = products.claim([*one.sources, one.name])
        if nodes and one.operator == _GENERATED:  # An attention names only its second product.
            nodes += products.read_by(one.sources)
        by_shape = _by_shape(one) if multiplies else None
        if not nodes and multiplies and not by_shape:
            nodes = products.alike(one)
        if nodes:
            counts = [node.macs for node in nodes]
            macs = None if None in counts else sum(filter(None, counts))
            macs = by_shape.macs if by_shape and (len(nodes) == 1 or macs is None) else macs
            # A runtime that has packed a weight no longer lists it.
            stored = sum(node.weight_bytes for node in nodes)
            unseen_bytes = max(0, stored - weight_bytes) if _lacks_weight(one) else 0
        elif by_shape:
            macs, unseen_bytes = by_shape
        elif multiplies or (one.is_partition and not one.sources):
            macs = None
    elif one.operator in products.uncounted:
        macs = None
    if one.operator in _WITH_BODIES:
        activation_bytes = None
    return Cost(
        None if macs is None else round(macs * one.turns),
        None if activation_bytes is None else round(activation_bytes * one.turns),
        round((seen_bytes + unseen_bytes) * one.turns),
    )


class _Product(NamedTuple):
    macs: int
    unseen_bytes: int  # Of a weight that is not among the inputs.


def _by_shape(one: Executed) -> _Product | None:
    if not (one.inputs and one.outputs and one.inputs[0].shape):
        return None
    first, made = one.inputs[0], one.outputs[0].shape
    if (
        _MATRICES.search(one.operator)
        and made
        and (terms := _terms(one.operator, first.shape, made))
    ):
        bits = _bits(first.dtype) if "Quantize" not in one.operator else 8
        bits = 4 if re.search("NBits|Bnb4", one.operator) else bits
        unseen_bytes = terms * made[-1] * bits // 8 if _lacks_weight(one) else 0
        return _Product(math.prod(made) * terms, unseen_bytes)
    is_plain = _CONVOLUTION.search(one.operator) and "Transpose" not in one.operator
    if is_plain and (weight := _weight(one)):
        grouped = len(weight.shape) - len(first.shape)  # OpenVINO gives groups an axis.
        return _Product(math.prod(made) * math.prod(weight.shape[1 + grouped :]), 0)
    return None


def _terms(operator: str, left: Sequence[int], made: Sequence[int]) -> int | None:
    """How many products each output sums. Either factor may be transposed, and it is not told."""
    if len(left) < 2 or len(made) < 2 or left[-2] == made[-2]:
        return left[-1]
    if left[-1] == made[-2]:
        return left[-2]
    is_flattened = math.prod(left[:-1]) == math.prod(made[:-1])
    return left[-1] if is_flattened and "Fused" not in operator else None


def _weight(one: Executed) -> Operand | None:
    """A product's second factor. A convolution may also take an addend like its output."""
    assert one.inputs and one.outputs
    least = len(one.inputs[0].shape) if _CONVOLUTION.search(one.operator) else 2
    others = (own for own in one.inputs[1:] if len(own.shape) >= least)
    if _CONVOLUTION.search(one.operator) and not one.weight_bytes:
        others = (own for own in others if own.shape != one.outputs[0].shape)
    return next(others, None)


def _lacks_weight(one: Executed) -> bool:
    if one.is_partition or not (one.inputs and one.outputs):
        return one.is_partition
    return _weight(one) is None or bool(re.search("LSTM|GRU|RNN|NBits", one.operator))


def _bytes(
    operator: str,
    inputs: Sequence[Operand] | None,
    outputs: Sequence[Operand] | None,
    weight_bytes: int,
) -> tuple[int | None, int]:
    """Of activations, and of weights."""
    if operator in _VIEWS:
        return 0, 0
    if inputs is None or outputs is None:
        return None, weight_bytes
    read, written = size_bytes(inputs), size_bytes(outputs)
    if _PICKS.search(operator):
        return min(read, written) + written, 0
    return max(0, read - weight_bytes) + written, min(read, weight_bytes)


def _bits(dtype: str) -> int:
    found = re.search(r"\d+", dtype)
    return int(found[0]) if found else 8
