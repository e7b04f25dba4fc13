"""A model's computed tensors, for choosing where to cut. It reads no weight and runs nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from accelbench.declaration import Dimension
from accelbench.graph import declared, flatten, inferred, layout, macs, pinned, tensors, walk
from accelbench.graph.schema import onnx
from accelbench.graph.shapes import Dims, Shapes
from accelbench.graph.signature import FreeSizeError, at_fixed_batch, settle
from accelbench.report import ModelInput, NullReasons, Record
from accelbench.surgery.subgraph import Wiring

_MOST_INPUTS = 16  # Beyond this, only the tensors that stand for all of them are looked for.


class Listed(Record, frozen=True, kw_only=True):
    name: str
    producer: str | None  # The operator. Null for an input.
    dtype: str | None
    shape: list[Dimension] | None
    macs_share: float | None  # Of the model's, which it takes to compute this tensor.
    # The inputs that `--from` needs beside it: none at a clean cut. Null if it is no place to cut.
    cut_with: list[str] | None


class _Typed(Shapes):
    def dtype(self, name: str) -> str | None:
        code = self.element(name) if name in self._types else 0
        return tensors.type_name(code) if code else None


def tensors_of(
    model: onnx.ModelProto, label: str, given: Mapping[str, Sequence[int]]
) -> tuple[list[Listed], NullReasons]:
    """In the order that they are computed. May change `model`."""
    model = flatten.flatten(model, label)
    wiring, stated = Wiring(model, given), inferred.of_tensors(model)
    reasons: NullReasons = {}
    one = two = None
    shares: dict[str, float] = {}
    try:
        inputs = _settled(model, label, given)
        one, two = (_Typed(model, _at_batch(inputs, batch)) for batch in (1, 2))
        shares, why = _shares(wiring, one)
    except FreeSizeError as error:
        why = str(error)
    except (IndexError, TypeError, AttributeError):
        why = "a node has the wrong operands or attributes"
    if why:
        reasons["macs_share"] = why
    places, varying = cut_points(wiring), wiring.after(wiring.inputs)
    found = []
    for name in (*wiring.inputs, *(name for name in wiring.makers if name in varying)):
        dtype, shape = stated.get(name, inferred.Inferred())
        if one and two:
            dtype = dtype or one.dtype(name)
            if name in one.dims:
                shape = _following(one.dims[name], two.dims.get(name))
        maker = wiring.makers.get(name)
        found.append(
            Listed(
                name=name,
                producer=None if maker is None else walk.operator(wiring.nodes[maker]),
                dtype=dtype,
                shape=shape,
                macs_share=shares.get(name),
                cut_with=places.get(name),
            )
        )
    for key in ("dtype", "shape"):
        if any(getattr(entry, key) is None for entry in found):
            reasons[key] = "some are known only when the model runs"
    return found, reasons


def cut_points(wiring: Wiring) -> dict[str, list[str]]:
    """Each tensor that carries all that the outputs take from an input, with the other inputs."""
    used = _used(wiring)
    inputs = [name for name in wiring.inputs if name in used]
    groups = [[name] for name in inputs] if len(inputs) <= _MOST_INPUTS else [inputs]
    replaced: dict[str, set[str]] = {}
    for group in groups:
        for name in _narrows(wiring, group, used):
            replaced.setdefault(name, set()).update(group)
    return {
        name: [one for one in inputs if one not in own]
        for name, own in replaced.items()
        if name not in wiring.outputs
    }


def _used(wiring: Wiring) -> set[str]:
    """The tensors whose values reach an output."""
    used = set(wiring.outputs)
    for index in reversed(range(len(wiring.nodes))):
        if not used.isdisjoint(wiring.nodes[index].output) and not wiring.is_measure(index):
            used.update(wiring.reads[index])
    return used


def _narrows(wiring: Wiring, inputs: Sequence[str], used: set[str]) -> Iterator[str]:
    """The tensors that are, once made, the only ones from those inputs that are yet to be read."""
    steps = [
        index
        for index, node in enumerate(wiring.nodes)
        if not used.isdisjoint(node.output) and not wiring.is_measure(index)
    ]
    last_read = {name: index for index in steps for name in wiring.reads[index]}
    last_read |= dict.fromkeys(wiring.outputs, len(wiring.nodes))
    live = set(inputs)
    for index in steps:
        if live.isdisjoint(wiring.reads[index]):
            continue
        live.difference_update(name for name in wiring.reads[index] if last_read[name] == index)
        live.update(name for name in wiring.nodes[index].output if name in used)
        if len(live) == 1:
            yield from live


def _settled(
    model: onnx.ModelProto, label: str, given: Mapping[str, Sequence[int]]
) -> list[ModelInput]:
    inputs = declared.inputs(model, given)
    outputs, layers = declared.outputs(model), layout.batch_axes(model, inputs)
    signature = settle(label, inputs, outputs, given, layers)
    batch = pinned.batch(model, signature.inputs, {})
    return (at_fixed_batch(signature, batch) if batch else signature).inputs


def _at_batch(inputs: Sequence[ModelInput], batch: int) -> dict[str, list[int]]:
    return {
        entry.name: [n * batch if a == entry.batch_axis else n for a, n in enumerate(entry.shape)]
        for entry in inputs
    }


def _following(single: Dims, double: Dims | None) -> list[Dimension]:
    if double is None or len(double) != len(single):
        return list(single)
    return [
        one if one == two else "?" if two != 2 * one else "batch" if one == 1 else f"{one}*batch"
        for one, two in zip(single, double, strict=True)
    ]


def _shares(wiring: Wiring, shapes: Shapes) -> tuple[dict[str, float], str]:
    """Or none of them, and why."""
    counts = [macs.in_graph(onnx.GraphProto(node=[node]), shapes) for node in wiring.nodes]
    if uncounted := sorted({key for count in counts for key in count.uncounted}):
        return {}, f"not counted: {'; '.join(uncounted)}"
    heavy = [count.macs for count in counts if count.macs]
    if not heavy:
        return {}, "the model has no convolution or matrix product"
    # For each tensor: the sum over the heavy nodes that it needs, and those nodes, a bit each.
    needs = dict.fromkeys(wiring.inputs, (0, 0))
    place = 0
    for node, names, count in zip(wiring.nodes, wiring.reads, counts, strict=True):
        before = [needs[name] for name in names if name in needs]
        total, bits = max(before, default=(0, 0))
        more = bool(count.macs) << place
        place += bool(count.macs)
        for _, others in before:
            more |= others & ~bits
        bits |= more
        while more:
            total += heavy[more.bit_length() - 1]
            more ^= 1 << more.bit_length() - 1
        needs.update(dict.fromkeys(node.output, (total, bits)))
    whole = sum(heavy)
    return {name: total / whole for name, (total, _) in needs.items()}, ""
