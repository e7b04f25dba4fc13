"""A tiny model for one use of an operator, with inputs and ONNX Runtime's outputs for them."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import compose, helper, numpy_helper, shape_inference

from accelbench.backends import ort
from accelbench.errors import one_line
from accelbench.graph import census, narrow, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.measure.feeds import ITEM_COUNT, Tensors
from accelbench.probing import control, draw, shrink, uses, variants
from accelbench.probing.uses import Use

MOST_ELEMENTS = 2**22  # Of a use that cannot be shrunk, and is tried at its real sizes.
_LEAST_IR_VERSION = 7
_LOADING = re.compile(r"Load model from .*? failed:")


class UnmadeError(Exception):
    """The message says why there is no tiny model."""


@dataclass(frozen=True)
class Tiny:
    model: onnx.ModelProto
    items: Sequence[Tensors]
    right: Sequence[Tensors]
    precision: str


def make(use: Use, workshop: Path) -> Tiny:
    """The same every time."""
    variant = variants.of(use)
    if use.node.op_type in walk.RANDOM:
        raise UnmadeError("its outputs are random, so there is no right answer")
    if has_body := any(walk.subgraphs(use.node)):
        use = control.stand_in(use)
    if use.unknown:
        raise UnmadeError(use.unknown)
    for one in filter(None, use.operands):
        if tensors.carrier(dtype := tensors.type_name(one.element)) in (None, "str"):
            raise UnmadeError(f"no values are made of the type {dtype}")
    why = f"it cannot be shrunk, and reads over {MOST_ELEMENTS:,} values"
    for sized in _sizings(use):
        flaws = []
        for spread in draw.SPREADS:
            random = np.random.default_rng(zlib.crc32(repr(variant).encode()))
            try:
                tiny = _build(sized, spread, random, workshop / "tiny.onnx")
            except UnmadeError:
                raise
            except Exception as error:
                said = _LOADING.sub("", ort.message(error))
                flaws.append(f"ONNX Runtime does not run it: {one_line(said, 300)}")
                continue
            found = uses.of_graph(tiny.model, {n: one.shape for n, one in tiny.items[0].items()})
            if sized is not use and not has_body and not _is_alike(found[0], sized, use):
                break
            if not (flaw := _flaw(sized, tiny.right)):
                return tiny
            flaws.append(flaw)
        why = flaws[0] if flaws else why  # The first values are the most ordinary.
    raise UnmadeError(why)


def side_by_side(parts: Sequence[Tiny]) -> Tiny:
    """Of the same operator sets and precision. Names take the `prefix` of their part."""
    models = [compose.add_prefix(one.model, prefix(at)) for at, one in enumerate(parts)]
    for model in models[1:]:
        models[0].graph.MergeFrom(model.graph)

    def joined(each: Sequence[Sequence[Tensors]]) -> list[Tensors]:
        return [
            {prefix(at) + name: one for at, own in enumerate(call) for name, one in own.items()}
            for call in zip(*each, strict=True)
        ]

    items, right = joined([one.items for one in parts]), joined([one.right for one in parts])
    return Tiny(models[0], items, right, parts[0].precision)


def with_sizes_computed(made: Tiny) -> Tiny | None:
    """Its fed sizes pass through a Concat, as in a real model. None if it is fed none."""
    model, first = onnx.ModelProto.FromString(made.model.SerializeToString()), made.items[0]
    sizes = [
        name
        for name, one in first.items()
        if (one.ndim, one.dtype.name) == (1, "int64")
        and all(np.array_equal(one, item[name]) for item in made.items)
    ]
    node = model.graph.node[0]
    node.input[:] = [name + "_computed" * (name in sizes) for name in node.input]
    for name in sizes:
        model.graph.node.insert(0, helper.make_node("Concat", [name], [f"{name}_computed"], axis=0))
    return replace(made, model=model) if sizes else None


def prefix(index: int) -> str:
    return f"part{index}_"


def _sizings(use: Use) -> Iterator[Use]:
    with suppress(ValueError, LookupError, TypeError, ZeroDivisionError):
        if shrink.elements((small := shrink.shrunk(use)).operands) <= MOST_ELEMENTS:
            yield small
    if shrink.elements(use.operands) <= MOST_ELEMENTS:
        yield use


def _is_alike(built: Use, sized: Use, real: Use) -> bool:
    """Shrinking must not make it another variant, or a node that does nothing."""
    made = replace(sized, result=built.result or real.result)

    def keeps_shape(use: Use) -> bool:
        return any(one and one.dims == use.result for one in use.operands[:1])

    return variants.of(made) == variants.of(real) and keeps_shape(made) <= keeps_shape(real)


def _build(use: Use, spread: draw.Draw, random: np.random.Generator, path: Path) -> Tiny:
    node = onnx.NodeProto(name=use.node.op_type)
    node.op_type, node.domain = use.node.op_type, use.node.domain
    node.attribute.extend(use.node.attribute)
    node.input.extend(f"x{at}" * bool(name) for at, name in enumerate(use.node.input))
    node.output.extend(f"y{at}" * bool(name) for at, name in enumerate(use.node.output))
    graph = onnx.GraphProto(name=node.name, node=[node])
    items: list[Tensors] = [{} for _ in range(ITEM_COUNT)]
    for position, one in enumerate(use.operands):
        name = f"x{position}"
        if one and one.is_constant:
            values = draw.values(use, position, spread, random)
            if (dtype := tensors.type_name(one.element)) in narrow.TYPES:
                values = values.astype(narrow.dtype(dtype))
            graph.initializer.append(numpy_helper.from_array(values, name))
        elif one:
            graph.input.append(helper.make_tensor_value_info(name, one.element, one.dims))
            for item in items:
                item[name] = draw.values(use, position, spread, random)
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in node.output if name)
    opsets = [helper.make_opsetid(*pair) for pair in use.opsets.items()]
    version = max(_LEAST_IR_VERSION, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
    path.write_bytes(model.SerializeToString())
    right = list(map(ort.load_reference(path, threads=1), items))
    _declare_outputs(model, right)
    return Tiny(model, items, right, census.precision(model))


def _declare_outputs(model: onnx.ModelProto, right: Sequence[Tensors]) -> None:
    """Converters want every type and shape stated."""
    inferred = shape_inference.infer_shapes(model).graph.output
    for value, known in zip(model.graph.output, inferred, strict=True):
        if known.type.WhichOneof("value") not in (None, "tensor_type"):
            raise UnmadeError("it gives a sequence or a map, and not a tensor")
        each = [one[value.name] for one in right]
        element = known.type.tensor_type.elem_type or helper.np_dtype_to_tensor_dtype(each[0].dtype)
        axes = zip(*(one.shape for one in each), strict=True)
        dims = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        value.CopyFrom(helper.make_tensor_value_info(value.name, element, dims))


def _flaw(use: Use, right: Sequence[Tensors]) -> str:
    """Outputs that a backend could give without doing the work prove nothing."""
    given = [one for outputs in right for one in outputs.values()]
    if not any(one.size for one in given):
        return "its outputs are empty on all the inputs that were tried"
    fixed = [one for one in use.operands if one and draw.is_fixed(one)]
    odd = [one for one in given if one.dtype.kind == "f" and not np.isfinite(one).all()]
    if odd and all(np.isfinite(np.asarray(one.values)).all() for one in fixed):
        return "its outputs are not finite on any inputs that were tried"
    drawn = [one for one in use.operands if one and not (one.is_constant or draw.is_fixed(one))]
    varies = any(
        not np.array_equal(one, right[0][name]) for other in right for name, one in other.items()
    )
    if drawn and not varies and use.node.op_type not in (*uses.READS_ONLY_SIZES, "EyeLike"):
        return "its outputs are the same for all the inputs that were tried"
    return ""
