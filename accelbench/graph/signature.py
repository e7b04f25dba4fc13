"""Settle every size of a model's inputs. A free size is never guessed."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from accelbench.declaration import Declared, Dimension
from accelbench.errors import InputError, one_line, suggest
from accelbench.graph import batch_axis, size_names
from accelbench.graph.batch_axis import Axes
from accelbench.report import ModelInput

# Ends `ModelInput.values` where they were assumed, and decide how much work a call is.
SETS_THE_WORK = "the time depends on these values"
FROM_FILE, FROM_CONFIG = "given with --inputs", "from the config"
AS_RECEIVED = "as the artifact's input encodes them"
_LARGEST_USUAL_BATCH = 64


class Signature(NamedTuple):
    inputs: list[ModelInput]
    fixed_batch: int | None


class FreeSizeError(InputError):
    """A size that nobody gave. It stops a run, but a model can still be described."""


def settle(
    model: str,
    inputs: Sequence[Declared],
    outputs: Sequence[Declared],
    given: Mapping[str, Sequence[int]],
    layers: Axes | None = None,
    chosen: Axes | None = None,
) -> Signature:
    """`layers` holds the batch axes that the graph shows, and `chosen` those that the user set."""
    layers, chosen = layers or {}, chosen or {}
    require_inputs(model, given, inputs, "give a shape to")
    own = {entry.name: _declared_shape(model, entry, given.get(entry.name)) for entry in inputs}
    layers = {name: axis for name, axis in layers.items() if (axis or 0) < len(own[name])}
    _require_free(model, own, chosen)
    axes = batch_axis.find(own, layers, chosen)
    if any(axis is not None and isinstance(own[name][axis], int) for name, axis in axes.items()):
        axes = dict.fromkeys(axes)  # The user has named the axis of a fixed batch.
    batches = {own[name][axis] for name, axis in axes.items() if axis is not None}
    named: dict[str, int] = {}
    for name, sizes in given.items():
        _learn(model, name, own[name], sizes, batches, named)
    per_item = {
        name: 1
        for size in batches
        if isinstance(size, str)
        for name in size_names.terms(size) or {size}
        if name == size or size_names.BATCH[0].search(name)  # As in `12*batch`.
    }
    shapes = {}
    for name, shape in own.items():
        shapes[name] = list(given[name]) if name in given else [_size(s, named) for s in shape]
        if (axis := axes[name]) is not None:
            shapes[name][axis] = size_names.evaluate(str(shape[axis]), named | per_item) or 1
    _refuse_free_sizes(model, shapes)
    settled = [
        ModelInput(
            name=entry.name,
            dtype=entry.dtype,
            shape=[int(size) for size in shapes[entry.name]],
            batch_axis=axes[entry.name],
            values="",
        )
        for entry in inputs
    ]
    return Signature(settled, None if batches else _fixed_batch(own, outputs, layers, chosen))


def at_fixed_batch(signature: Signature, batch: int) -> Signature:
    inputs = [
        replace(
            entry,
            shape=[
                n * batch if axis == entry.batch_axis else n for axis, n in enumerate(entry.shape)
            ],
            batch_axis=None,
        )
        for entry in signature.inputs
    ]
    return Signature(inputs, batch)


def require_inputs(model: str, names: Iterable[str], inputs: Sequence[Declared], to: str) -> None:
    known = [entry.name for entry in inputs]
    for name in set(names) - set(known):
        hint = one_line(suggest(name, known)) if known else "It has no inputs."
        raise InputError(f"{model} has no input {name!r} to {to}. {hint}")


def write_shape(shape: Sequence[Dimension] | None) -> str:
    return "any shape" if shape is None else "x".join(map(str, shape)) or "scalar"


def _declared_shape(model: str, entry: Declared, given: Sequence[int] | None) -> list[Dimension]:
    if entry.shape is not None:
        return list(entry.shape)
    if given is None:
        raise FreeSizeError(
            f"{model} does not declare the shape of its input {entry.name}. "
            f"Give it, batch first: --shape {shlex.quote(f'{entry.name}=1x...')}"
        )
    return ["?"] * len(given)


def _require_free(model: str, shapes: batch_axis.Shapes, chosen: Axes) -> None:
    for name, axis in chosen.items():
        if axis is not None and axis >= len(shapes[name]):
            raise InputError(
                f"The input {name} of {model} is {write_shape(shapes[name])}, and has no axis "
                f"{axis}. Count batch_axis from 0."
            )
    fixed = [n for n, a in chosen.items() if a is not None and isinstance(shapes[n][a], int)]
    if fixed and len(fixed) < sum(axis is not None for axis in chosen.values()):
        raise InputError(
            f"The batch_axis of {fixed[0]} has a fixed size in {model}, and another input's is "
            "free. Set it to none."
        )


def _size(size: Dimension, named: Mapping[str, int]) -> Dimension:
    found = size if isinstance(size, int) else size_names.evaluate(size, named)
    return size if found is None else found


def _learn(
    model: str,
    name: str,
    declared: Sequence[Dimension],
    sizes: Sequence[int],
    batches: set[Dimension],
    named: dict[str, int],
) -> None:
    """Add the named free sizes of a given shape to `named`, if the shape fits."""
    if len(sizes) != len(declared) or any(
        isinstance(own, int) and own != size for own, size in zip(declared, sizes, strict=True)
    ):
        raise InputError(
            f"The shape {write_shape(sizes)} does not fit the input {name} of {model}, "
            f"which is {write_shape(declared)}. Only its free sizes can be set."
        )
    for own, size in zip(declared, sizes, strict=True):
        if isinstance(own, int) or own == "?" or own in batches:
            continue
        if named.setdefault(own, size) != size:
            raise InputError(
                f"The size {own} of {model} is given as both {named[own]} and {size}. "
                "Make the shapes agree."
            )


def _refuse_free_sizes(model: str, shapes: batch_axis.Shapes) -> None:
    """With as few flags as settle them all: a formula follows from the names in it."""
    free = {name: {s for s in shape if isinstance(s, str)} for name, shape in shapes.items()}
    plain = set().union(*free.values())
    flags: list[str] = []
    asked: set[str] = set()
    for name, sizes in free.items():
        needed = {s for s in sizes if not (terms := size_names.terms(s)) or terms - plain}
        if needed - asked:
            flags.append(f"--shape {shlex.quote(f'{name}={write_shape(shapes[name])}')}")
            asked |= needed - {"?"}
    if flags:
        raise FreeSizeError(
            f"{model} has free sizes, and its speed depends on them. "
            f"Put numbers in place of the names: {one_line(' '.join(flags), 4000)}"
        )


def _fixed_batch(
    shapes: batch_axis.Shapes, outputs: Sequence[Declared], layers: Axes, chosen: Axes
) -> int:
    """A declared size that the inputs and outputs share; otherwise a call is one item."""
    if set_by_user := {shapes[n][axis] for n, axis in chosen.items() if axis is not None}:
        sizes = set_by_user
    else:
        axes = layers or {name: 0 for name, shape in shapes.items() if len(shape) > 1}
        axes = {name: axis for name, axis in axes.items() if name not in chosen}
        sizes = {1 if axis is None else shapes[name][axis] for name, axis in axes.items()}
        leading = {one.shape[0] for one in outputs if one.shape and isinstance(one.shape[0], int)}
        # Where a layer shows the batch, one output that agrees will do; time-major, none need.
        if sizes and not (layers and (sizes <= leading or any(axes.values()))):
            sizes |= leading
        if not layers and any(_is_one_item(shapes[name], bool(leading)) for name in axes):
            return 1
    size = sizes.pop() if len(sizes) == 1 else 1
    return max(1, size) if isinstance(size, int) else 1


def _is_one_item(shape: Sequence[Dimension], outputs_tell: bool) -> bool:
    """A picture's rows or colours, or a large size that no output bears out, are no batch."""
    is_large = isinstance(shape[0], int) and shape[0] > _LARGEST_USUAL_BATCH
    is_picture = len(shape) == 3 and (shape[0] == 3 or (shape[2] == 3 and is_large))
    return is_picture or (is_large and not outputs_tell)
