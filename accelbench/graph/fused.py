"""The shapes that ONNX Runtime's own operators give, which its optimisers and quantisers write."""

from __future__ import annotations

from collections.abc import Mapping

from accelbench.graph.schema import onnx
from accelbench.graph.walk import attribute, operand

Dims = tuple[int, ...]

# Outside any schema that the onnx package has, although they are in the standard domain.
KEEP_SHAPE = {"SimplifiedLayerNormalization", "LayerNormalization", "GroupNormalization"}
# Each one's first output is shaped like its first input, and none multiplies matrices.
ELEMENTWISE = KEEP_SHAPE | {
    *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasSoftmax", "BiasAdd", "GroupNorm"),
    *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "RotaryEmbedding"),
    *("QuantizeLinear", "DequantizeLinear", "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
}
EMBEDDINGS = {"EmbedLayerNormalization", "QEmbedLayerNormalization"}
# The standard operator that gives the same shapes, and where its operands are.
_STAND_INS = {
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(2)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "DynamicQuantizeMatMul": ("MatMul", slice(2)),
    "MatMulInteger16": ("MatMul", slice(2)),
    "MatMulIntegerToFloat": ("MatMul", slice(2)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "DynamicQuantizeLSTM": ("LSTM", slice(3)),
}


def stand_in(node: onnx.NodeProto) -> onnx.NodeProto | None:
    if node.op_type not in _STAND_INS or attribute(node, "channels_last"):
        return None
    plain, operands = _STAND_INS[node.op_type]
    return onnx.NodeProto(
        op_type=plain, input=node.input[operands], output=node.output, attribute=node.attribute
    )


def is_free_of_products(node: onnx.NodeProto) -> bool:
    plain = _STAND_INS.get(node.op_type, ("Conv",))[0]
    known = node.op_type in {*ELEMENTWISE, *EMBEDDINGS, "GatherBlockQuantized"}
    return known or plain not in ("Conv", "Gemm", "MatMul", "LSTM")


def output_dims(node: onnx.NodeProto, dims: Mapping[str, Dims]) -> list[Dims | None]:
    try:
        return _output_dims(node, dims)
    except (KeyError, IndexError, TypeError, ZeroDivisionError):  # An operand's shape is unknown.
        return []


def matrices(node: onnx.NodeProto, dims: Mapping[str, Dims]) -> tuple[Dims, Dims]:
    """The operands of a FusedMatMul, after the transpositions that it has taken in."""
    found = []
    for position, letter in enumerate("AB"):
        shape = dims[operand(node, position)]
        if attribute(node, f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if attribute(node, f"trans{letter}"):
            shape = (*shape[:-2], *shape[:-3:-1])
        found.append(shape)
    return found[0], found[1]


def _output_dims(node: onnx.NodeProto, dims: Mapping[str, Dims]) -> list[Dims | None]:
    kind, first = node.op_type, dims[operand(node, 0)]
    if kind in ELEMENTWISE:
        return [first, None, None, first]  # A skip connection's sum comes fourth.
    if kind in EMBEDDINGS:
        hidden = (*first, dims[operand(node, 2)][1])
        return [hidden, first[:1], hidden]
    if kind in ("MatMulNBits", "MatMulBnb4"):
        return [(*first[:-1], attribute(node, "N", 0))]
    if kind == "FusedMatMul":
        left, right = matrices(node, dims)
        rank = max(len(left), len(right))
        stacks = zip(*((1,) * (rank - len(one)) + one[:-2] for one in (left, right)), strict=True)
        return [(*map(max, stacks), left[-2], right[-1])] if len(right) > 1 else []
    if kind in ("Attention", "QAttention"):
        widths = attribute(node, "qkv_hidden_sizes") or [dims[operand(node, 1)][1] // 3]
        return [(*first[:2], widths[-1])]
    if kind == "MultiHeadAttention" and len(values := dims[operand(node, 2)]) == 3:
        return [(*first[:2], values[2])]
    if kind == "GroupQueryAttention":
        heads, shared = attribute(node, "num_heads"), attribute(node, "kv_num_heads")
        packed = not operand(node, 1)
        return [(*first[:2], first[2] * heads // (heads + 2 * shared * packed))]
    return []
