"""Find the batch axis, and settle every other size. A free size is never guessed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accelbench.errors import InputError, suggest
from accelbench.report import ModelInput, Record

Dimension = int | str  # A size, or the name of a free one: "?" if it has none.

_BATCH_NAME = re.compile(r"batch|^(n|b|bs)$", re.IGNORECASE)
_SIZE_NAME = re.compile(r"seq|len|time|frame|height|width|point|node|token|^[thw]$", re.IGNORECASE)
_NO_REAL_NAME = re.compile(r"^\?$|^unk_|dim_?0$|^dynamic", re.IGNORECASE)


class Declared(Record, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: list[Dimension] | None  # None if even the rank is free.


class Signature(NamedTuple):
    inputs: list[ModelInput]
    fixed_batch: int | None


def settle(
    model: str,
    inputs: Sequence[Declared],
    outputs: Sequence[Declared],
    given: Mapping[str, Sequence[int]],
) -> Signature:
    for name in given.keys() - {entry.name for entry in inputs}:
        names = [entry.name for entry in inputs]
        hint = suggest(name, names) if names else "It has no inputs."
        raise InputError(f"{model} has no input {name!r} to give a shape to. {hint}")
    shapes = {entry.name: _declared_shape(model, entry, given.get(entry.name)) for entry in inputs}
    axes = _batch_axes(shapes)
    named: dict[str, int] = {}
    for name, sizes in given.items():
        shapes[name] = _apply(model, name, shapes[name], axes[name], sizes, named)
    for name, shape in shapes.items():
        shapes[name] = [
            1 if axis == axes[name] else named.get(size, size) if isinstance(size, str) else size
            for axis, size in enumerate(shape)
        ]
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
    swept = any(axis is not None for axis in axes.values())
    return Signature(settled, None if swept else _fixed_batch(settled, outputs))


def write_shape(shape: Sequence[Dimension] | None) -> str:
    return "any shape" if shape is None else "x".join(map(str, shape)) or "scalar"


def _declared_shape(model: str, entry: Declared, given: Sequence[int] | None) -> list[Dimension]:
    if entry.shape is not None:
        return list(entry.shape)
    if given is None:
        raise InputError(
            f"{model} does not declare the shape of its input {entry.name}. "
            f"Give it, batch first: --shape {shlex.quote(f'{entry.name}=1x...')}"
        )
    return ["?"] * len(given)


def _batch_axes(shapes: Mapping[str, Sequence[Dimension]]) -> dict[str, int | None]:
    """An axis named like a batch; else a free first axis, unless its name says otherwise."""
    free = [size for shape in shapes.values() for size in shape if isinstance(size, str)]
    names = {size for size in free if _BATCH_NAME.search(size)}
    if not names:
        leading = (shape[0] for shape in shapes.values() if shape and isinstance(shape[0], str))
        names = set([size for size in leading if not _SIZE_NAME.search(size)][:1]) - {"?"}

    def axis_of(shape: Sequence[Dimension]) -> int | None:
        for axis, size in enumerate(shape):
            if size in names:
                return axis
        return 0 if shape and isinstance(shape[0], str) and _NO_REAL_NAME.search(shape[0]) else None

    return {name: axis_of(shape) for name, shape in shapes.items()}


def _apply(
    model: str,
    name: str,
    declared: Sequence[Dimension],
    batch_axis: int | None,
    sizes: Sequence[int],
    named: dict[str, int],
) -> list[Dimension]:
    """The given shape, if it fits. Its named free sizes are added to `named`."""
    if len(sizes) != len(declared) or any(
        isinstance(own, int) and own != size for own, size in zip(declared, sizes, strict=True)
    ):
        raise InputError(
            f"The shape {write_shape(sizes)} does not fit the input {name} of {model}, "
            f"which is {write_shape(declared)}. Only its free sizes can be set."
        )
    for axis, (own, size) in enumerate(zip(declared, sizes, strict=True)):
        if isinstance(own, int) or own == "?" or axis == batch_axis:
            continue
        if named.setdefault(own, size) != size:
            raise InputError(
                f"The size {own} of {model} is given as both {named[own]} and {size}. "
                "Make the shapes agree."
            )
    return list(sizes)


def _refuse_free_sizes(model: str, shapes: Mapping[str, Sequence[Dimension]]) -> None:
    flags: list[str] = []
    asked: set[str] = set()
    for name, shape in shapes.items():
        free = {size for size in shape if isinstance(size, str)}
        if free - asked:
            flags.append(f"--shape {shlex.quote(f'{name}={write_shape(shape)}')}")
            asked |= free - {"?"}
    if flags:
        raise InputError(
            f"{model} has free sizes, and its speed depends on them. "
            f"Put numbers in place of the names: {' '.join(flags)}"
        )


def _fixed_batch(inputs: Sequence[ModelInput], outputs: Sequence[Declared]) -> int:
    """A first size that the inputs and outputs all share; otherwise a call is one item."""
    shapes: list[Sequence[Dimension]] = [entry.shape for entry in inputs if len(entry.shape) > 1]
    if not shapes:
        return 1
    shapes += [entry.shape for entry in outputs if entry.shape]
    leading = {shape[0] for shape in shapes if isinstance(shape[0], int)}
    return max(1, leading.pop()) if len(leading) == 1 else 1
