"""What an operator needs of each operand: a row of a table, a length, a count, a shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from accelbench.graph.known import Known
from accelbench.graph.schema import onnx
from accelbench.graph.walk import RECURRENT, attribute, operand


class Kind(IntEnum):
    """Where one input has several uses, the first of these decides its values."""

    START = 1
    LENGTH = 2
    SIZE = 3  # Without values, there is nothing to go by, and the user must set it.
    COUNT = 4
    SETTING = 5
    PLACE = 6  # Indices that should not repeat.
    INDEX = 7
    CHOICE = 8  # One of the values.
    SWITCH = 9
    MASK = 10
    MAYBE_MASK = 11  # If the input's name agrees.
    BOUND = 12


class Use(NamedTuple):
    kind: Kind
    what: str  # Completes "used as".
    values: Sequence[Any] = ()  # That suit it: one for all its elements, or one for each.
    low: float = -math.inf
    high: float = math.inf


Rule = Callable[[onnx.NodeProto, Known], Use]

_JUST_ABOVE_ZERO = 0.01
_TOP_K = 10
_TO_THE_END = 2**31 - 1


def indices(rows: int | None, what: str = "", kind: Kind = Kind.INDEX) -> Use:
    if rows is None:
        return Use(kind, "indices into a tensor whose size is not known", low=0, high=0)
    return Use(kind, what or f"indices into a table of {rows} rows", low=0, high=rows - 1)


def _size_of(node: onnx.NodeProto, known: Known, position: int, axis: int) -> int | None:
    dims = known.dims(operand(node, position))
    return dims[axis] if dims and -len(dims) <= axis < len(dims) else None


def _rows(table: int, axis: int = 0, named: str = "axis", kind: Kind = Kind.INDEX) -> Rule:
    return lambda node, known: indices(
        _size_of(node, known, table, attribute(node, named, axis)), kind=kind
    )


def _coordinates(kind: Kind) -> Rule:
    def rule(node: onnx.NodeProto, known: Known) -> Use:
        first, depth = attribute(node, "batch_dims", 0), _size_of(node, known, 1, -1) or 1
        sizes = (known.dims(node.input[0]) or ())[first : first + depth]
        return indices(min(sizes, default=None), f"coordinates within {list(sizes)}", kind)

    return rule


def _classes(node: onnx.NodeProto, known: Known) -> Use:
    if node.op_type == "OneHot":
        depth = known.values(node.input[1])
        count = None if depth is None else int(depth.flat[0])
    else:
        count = _size_of(node, known, 0, 1)
    return indices(count, f"labels of {count} classes")


def _steps(node: onnx.NodeProto, known: Known) -> Use:
    axis = attribute(node, "layout", attribute(node, "time_axis", 0))
    steps = _size_of(node, known, 0, axis)
    what = f"the length of {node.op_type}'s sequences"
    return Use(Kind.LENGTH, what, [steps], 1, steps) if steps else Use(Kind.COUNT, what, [1])


def _top_k(node: onnx.NodeProto, known: Known) -> Use:
    size = _size_of(node, known, 0, attribute(node, "axis", -1)) or 1
    return Use(Kind.COUNT, "TopK's k", [min(size, _TOP_K)], 1, size)


def _slice_end(node: onnx.NodeProto, known: Known) -> Use:
    axes = known.values(operand(node, 3))
    size = _size_of(node, known, 0, axes.item()) if axes is not None and axes.size == 1 else None
    return Use(Kind.LENGTH, "the end of a Slice", [size or _TO_THE_END])


def _slice_axes(node: onnx.NodeProto, known: Known) -> Use:
    """Which axes are cut changes nothing only if the bounds too are left to keep everything."""
    count = _size_of(node, known, 3, 0) or 0
    is_open = all(known.values(name) is None for name in node.input[1:3])
    return Use(Kind.SIZE, "the axes of a Slice", list(range(count)) if is_open else ())


def _parts(node: onnx.NodeProto, known: Known) -> Use:
    total, count = _size_of(node, known, 0, attribute(node, "axis", 0)), len(node.output)
    sizes = [(total + count - 1 - part) // count for part in range(count)] if total else []
    return Use(Kind.SIZE, "the parts of a Split", sizes)


def _depth(node: onnx.NodeProto, known: Known) -> Use:
    stated, axis = known.stated(node.output[0]), attribute(node, "axis", -1)
    depth = stated[axis] if stated and -len(stated) <= axis < len(stated) else None
    return Use(Kind.SIZE, "OneHot's depth", [depth] if depth else ())


def _keys_seen(less: int) -> Rule:
    def rule(node: onnx.NodeProto, known: Known) -> Use:
        if node.op_type == "Attention":
            count = _size_of(node, known, 1, -2) or 1
        else:
            past = _size_of(node, known, 3, 2) if operand(node, 3) else 0
            count = (_size_of(node, known, 0, 1) or 1) + (past or 0)
        return Use(Kind.LENGTH, "the keys that are attended to", [count - less], 0, count - less)

    return rule


def _new_shape(node: onnx.NodeProto, known: Known) -> Use:
    """As declared. Failing that any will do, as a Reshape keeps the amount of data."""
    what, count = "a Reshape's shape", _size_of(node, known, 1, 0)
    stated = known.stated(node.output[0])
    if stated and None not in stated[1:]:
        return Use(Kind.SIZE, what, [-1, *stated[1:]])
    if count is None or (dims := known.dims(node.input[0])) is None:
        return Use(Kind.SIZE, what)
    kept = (
        dims[1:count]
        if count >= len(dims)
        else (*dims[1 : count - 1], math.prod(dims[count - 1 :]))
    )
    return Use(Kind.SIZE, what, [-1, *kept, *[1] * count][:count])


def _stated_shape(node: onnx.NodeProto, known: Known) -> Use:
    stated = known.stated(node.output[0]) or [None]
    fits = None not in stated and len(stated) == _size_of(node, known, len(node.input) - 1, 0)
    return Use(Kind.SIZE, f"the shape that {node.op_type} gives", stated if fits else ())


def _scales(node: onnx.NodeProto, known: Known) -> Use:
    what = f"{node.op_type}'s scales"
    before, after = known.dims(node.input[0]), known.stated(node.output[0])
    if before and after and len(before) == len(after) and all(before):
        pairs = zip(before, after, strict=True)
        return Use(Kind.SIZE, what, [(new or old) / old for old, new in pairs])
    return Use(Kind.COUNT, what, [1])


def _resize_second(node: onnx.NodeProto, known: Known) -> Use:
    """The scales until opset 11, and then a region."""
    return _scales(node, known) if len(node.input) == 2 else Use(Kind.BOUND, "a region", (), 0, 1)


def _base(node: onnx.NodeProto, known: Known) -> Use:
    exponent = known.values(node.input[1])
    is_whole = exponent is not None and bool(((exponent % 1 == 0) & (exponent >= 0)).all())
    return Use(Kind.BOUND, "the base of a power", low=-math.inf if is_whole else _JUST_ABOVE_ZERO)


def _vocabulary(node: onnx.NodeProto, known: Known) -> Use:
    names = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "pool_strings")
    listed = (attribute(node, name, ()) for name in (*names, "pool_int64s", "classes_strings"))
    return Use(Kind.CHOICE, f"{node.op_type}'s keys", [key for keys in listed for key in keys])


def _always(kind: Kind, what: str, *values: float, **bounds: float) -> Rule:
    return lambda node, known: Use(kind, what.format(node.op_type), values, **bounds)


def _each(operators: str, rules: dict[int, Rule]) -> dict[str, dict[int, Rule]]:
    return dict.fromkeys(operators.split(), rules)


_POSITIVE = _always(Kind.BOUND, "{}'s operand", low=_JUST_ABOVE_ZERO)
_UNKNOWABLE = _always(Kind.SIZE, "a size or an axis for {}")
_KEEP_ALL = _always(Kind.MASK, "a mask", 1)
_THRESHOLD = _always(Kind.SETTING, "a threshold or a ratio for {}", 0.5)
_START = _always(Kind.START, "the start of a {}", 0)
_STEP = _always(Kind.COUNT, "the step of a {}", 1)
_REDUCTIONS = "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare"

# By operator, and by the operand's position.
RULES: dict[str, dict[int, Rule]] = {
    **_each("Gather GatherElements", {1: _rows(0)}),
    **_each("Scatter ScatterElements", {1: _rows(0, kind=Kind.PLACE)}),
    "GatherND": {1: _coordinates(Kind.INDEX)},
    "ScatterND": {1: _coordinates(Kind.PLACE)},
    "GatherBlockQuantized": {1: _rows(0, named="gather_axis")},
    "ArrayFeatureExtractor": {1: _rows(0, -1)},
    **_each(
        "EmbedLayerNormalization QEmbedLayerNormalization",
        {0: _rows(2), 1: _rows(4), 7: _KEEP_ALL, 8: _rows(3, kind=Kind.PLACE)},
    ),
    "RotaryEmbedding": {1: _rows(2, kind=Kind.PLACE), 3: _rows(1, kind=Kind.PLACE)},
    "RoiAlign": {2: _always(Kind.INDEX, "rows of the batch", low=0, high=0)},
    "SequenceAt": {1: _always(Kind.INDEX, "a place in a sequence", low=0, high=0)},
    "OneHot": {0: _classes, 1: _depth},
    "Split": {1: _parts},
    "Attention": {6: _keys_seen(less=0)},
    "GroupQueryAttention": {5: _keys_seen(less=1), 6: _keys_seen(less=0)},
    **_each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", {1: _classes}),
    **_each("OneHotEncoder LabelEncoder CategoryMapper TfIdfVectorizer", {0: _vocabulary}),
    **{name: {4: _steps} for name in RECURRENT},
    "ReverseSequence": {1: _steps},
    "TopK": {1: _top_k},
    "Loop": {
        0: _always(Kind.COUNT, "a Loop's trip count", 1),
        1: _always(Kind.SWITCH, "a Loop's condition", 1),
    },
    "If": {0: _always(Kind.SWITCH, "the choice of a branch", 1)},
    "Range": {0: _START, 1: _always(Kind.COUNT, "the end of a Range", 1), 2: _STEP},
    "Slice": {1: _START, 2: _slice_end, 3: _slice_axes, 4: _STEP},
    "Tile": {1: _always(Kind.COUNT, "Tile's repeats", 1)},
    "Pad": {1: _always(Kind.COUNT, "Pad's widths", 0), 3: _UNKNOWABLE},
    "Reshape": {1: _new_shape},
    "Expand": {1: _stated_shape},
    "ConstantOfShape": {0: _stated_shape},
    "Resize": {1: _resize_second, 2: _scales, 3: _stated_shape},
    "Upsample": {1: _scales},
    **_each("Squeeze Unsqueeze DFT STFT CenterCropPad AffineGrid Col2Im", {1: _UNKNOWABLE}),
    **_each("HannWindow HammingWindow BlackmanWindow MelWeightMatrix", {0: _UNKNOWABLE}),
    **{f"Reduce{name}": {1: _UNKNOWABLE} for name in _REDUCTIONS.split()},
    **_each("CumSum CumProd", {1: _always(Kind.SETTING, "{}'s axis", -1)}),
    "NonMaxSuppression": {
        2: _always(Kind.COUNT, "the most boxes of a class", 100),
        3: _THRESHOLD,
        4: _THRESHOLD,
    },
    "Dropout": {1: _THRESHOLD, 2: _always(Kind.SETTING, "Dropout's training mode", 0)},
    "Compress": {1: _KEEP_ALL},
    **_each("Div Mod", {1: _always(Kind.BOUND, "a divisor", low=_JUST_ABOVE_ZERO)}),
    **_each("Log Sqrt Reciprocal", {0: _POSITIVE}),
    "Pow": {0: _base},
    **_each("QuantizeLinear DequantizeLinear", {1: _POSITIVE}),
    "BatchNormalization": {4: _POSITIVE},
    **_each("Acos Asin Atanh", {0: _always(Kind.BOUND, "{}'s operand", low=-0.99, high=0.99)}),
    "Acosh": {0: _always(Kind.BOUND, "{}'s operand", low=1)},
    "Bernoulli": {0: _always(Kind.BOUND, "a probability", low=0, high=1)},
    "BitShift": {1: _always(Kind.BOUND, "a shift", low=0, high=7)},
}
# ONNX Runtime's own, where the standard operator of the same name has other operands.
FUSED_RULES: dict[str, dict[int, Rule]] = {
    "Attention": {3: _KEEP_ALL},
    "QAttention": {5: _KEEP_ALL},
    "MultiHeadAttention": {4: _KEEP_ALL},
}
# The operands whose values decide how much work there is.
STEERING: dict[str, Sequence[int]] = {
    **dict.fromkeys(("If", "NonZero", "Unique", "ConstantOfShape"), (0,)),
    **dict.fromkeys(("Compress", "Expand", "Pad", "Reshape", "Tile", "TopK", "Upsample"), (1,)),
    **dict.fromkeys(("OneHot", "Split"), (1,)),
    "GroupQueryAttention": (5, 6),
    **dict.fromkeys(RECURRENT, (4,)),
    **dict.fromkeys(("NonMaxSuppression", "Range"), range(5)),
    **dict.fromkeys(("Resize", "Slice"), range(1, 5)),
    "Loop": (0, 1),
}


def rule(node: onnx.NodeProto, position: int) -> Rule | None:
    is_fused = node.domain == "com.microsoft"
    if is_fused and node.op_type in FUSED_RULES:
        return FUSED_RULES[node.op_type].get(position)
    if node.op_type == "RotaryEmbedding" and position != (1 if is_fused else 3):
        return None
    return RULES.get(node.op_type, {}).get(position)
