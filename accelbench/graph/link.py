"""How a tensor's values follow from one input's, and so what a use of it asks of that input."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from accelbench.graph.uses import Kind, Use

_MASKS = (Kind.SWITCH, Kind.MASK, Kind.MAYBE_MASK)


class Link(NamedTuple):
    """The tensor is `scale * base`, plus something from `least` to `most`."""

    # The base is the input, or a test of it that gives 0 or 1, or a sum of either.
    base: Literal["value", "test", "sum"] = "value"
    levels: tuple[float, float] = (0, 1)  # The input's values that make the base 0 and 1.
    scale: float = 1
    least: float = 0
    most: float = 0
    whole: bool = True  # It has all the input's elements, in order, and no others.

    def plus(self, least: float, most: float) -> Link:
        return self._replace(least=self.least + least, most=self.most + most)

    def times(self, factors: NDArray[Any]) -> Link | None:
        low, high = float(factors.min()), float(factors.max())
        if not (low * high > 0 and 0 < abs(self.scale * max(low, high, key=abs)) < math.inf):
            return None
        ends = [end * factor for end in (self.least, self.most) for factor in (low, high)]
        scale = self.scale * max(low, high, key=abs)
        return self._replace(scale=scale, least=min(ends), most=max(ends))

    def joined(self, other: Link) -> Link:
        """For a tensor that the input reaches by two ways."""
        steeper = max(self, other, key=lambda link: abs(link.scale))
        least, most = min(self.least, other.least), max(self.most, other.most)
        return steeper._replace(least=least, most=most, whole=False)

    def tested(self, false: float, true: float) -> Link | None:
        """After a test that fails where the tensor is `false`, and holds where it is `true`."""
        if self.base == "sum" or self.least != self.most:
            return None
        levels = (self._input_for(false), self._input_for(true))
        return Link("test", levels, whole=self.whole)

    def back(self, use: Use) -> Use | None:
        """The use in terms of the input, or None if it says nothing about it."""
        if self.base == "sum":  # Of a mask, to count what it keeps or to number the positions.
            is_count = use.kind in (Kind.INDEX, Kind.PLACE) or use.what == "a divisor"
            return Use(Kind.MASK, "a mask", [self.levels[1]]) if is_count else None
        if use.kind in _MASKS:
            bits = [b for b in (0, 1) if math.isclose(self.scale * b, use.values[0] - self.least)]
            return use._replace(values=[self.levels[bits[0]]]) if bits else None
        if self.base == "test":
            return use if use.kind is Kind.SETTING else None
        if use.kind is Kind.CHOICE:
            return use if (self.scale, self.least, self.most) == (1, 0, 0) else None
        if math.isinf(self.most):  # Something unknown was added, so the least is the safest.
            if use.kind in (Kind.INDEX, Kind.PLACE):
                return use._replace(low=0, high=0)
            return use._replace(values=use.values and [0], low=-math.inf, high=math.inf)
        ends = ((use.low - self.least) / self.scale, (use.high - self.most) / self.scale)
        low, high = ends if self.scale > 0 else ends[::-1]
        values = use.values if self.whole or len(use.values) == 1 else ()
        if use.kind is Kind.COUNT and self.scale > 0:  # An offset may make the count enough.
            values = [max(self._input_for(value), min(value, 1)) for value in values]
        else:
            values = [self._input_for(value) for value in values]
        return use._replace(values=values, low=low, high=high)

    def _input_for(self, value: float) -> float:
        base = (value - self.most) / self.scale
        return self.levels[bool(base)] if self.base == "test" else base
