"""Which axis of each input is the batch, from its name and from the layers that it reaches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from accelbench.declaration import Dimension
from accelbench.graph import size_names
from accelbench.graph.size_names import BATCH, INVENTED, LENGTH

Shapes = Mapping[str, Sequence[Dimension]]
Axes = Mapping[str, int | None]


def find(shapes: Shapes, layers: Axes, chosen: Axes) -> dict[str, int | None]:
    """`layers` holds what the graph shows, and `chosen` what the user set."""
    names = _at(shapes, chosen) - {"?"} or _named(shapes, layers, chosen)
    # An image of fixed batch beside a free number of boxes: the boxes are no batch.
    is_pinned = bool(layers) and not _at(shapes, layers)
    inner = {size for shape in shapes.values() for size in shape[1:]} - {"?"}

    def axis_of(name: str, shape: Sequence[Dimension]) -> int | None:
        if name in chosen:
            return chosen[name]
        for axis, size in enumerate(shape):
            if isinstance(size, str) and (size in names or _is_multiple(size, names)):
                return axis
        place = layers.get(name, None if is_pinned else 0)
        if place is None or place >= len(shape) or not isinstance(size := shape[place], str):
            return None
        is_shared = place == 0 and size in inner
        return place if INVENTED.search(size) and not is_shared else None

    return {name: axis_of(name, shape) for name, shape in shapes.items()}


def _named(shapes: Shapes, layers: Axes, chosen: Axes) -> set[str]:
    """The names that the batch goes by."""
    shapes = {name: shape for name, shape in shapes.items() if name not in chosen}
    free = {size for shape in shapes.values() for size in shape if isinstance(size, str)}
    if sure := {size for size in free if BATCH[0].search(size)}:
        return {size for size in sure if not size_names.terms(size)} or sure
    if layers:
        return {size for size in _at(shapes, layers) if size != "?" and not LENGTH.search(size)}
    for pattern in BATCH[1:]:
        for shape in shapes.values():
            for axis, size in enumerate(shape):
                if isinstance(size, str) and pattern.search(size) and _may_follow(shape[:axis]):
                    return {size}
    for shape in shapes.values():
        if shape and isinstance(size := shape[0], str) and not LENGTH.search(size):
            is_signal = len(shape) == 1 and "sample" in size.lower()
            if not is_signal and not size_names.terms(size):
                return {size} - {"?"}
    return set()


def _may_follow(before: Sequence[Dimension]) -> bool:
    """Whether a batch can come after these axes. In [1, N, 3], the batch is the 1."""
    return all(size != 1 if isinstance(size, int) else LENGTH.search(size) for size in before)


def _is_multiple(size: str, names: set[str]) -> bool:
    """Such as `2*batch`, which items joined along that axis add up to."""
    return bool(size_names.terms(size) & names) and not {"+", "-"} & set(size)


def _at(shapes: Shapes, axes: Axes) -> set[str]:
    """The free sizes on these axes."""
    sizes = (
        shapes[name][axis]
        for name, axis in axes.items()
        if axis is not None and axis < len(shapes.get(name, ()))
    )
    return {size for size in sizes if isinstance(size, str)}
