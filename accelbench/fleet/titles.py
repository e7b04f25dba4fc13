"""Telling alike things apart by their settings, each of which is a few words."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from accelbench.errors import one_line
from accelbench.ranking.grouping import grouped


def shape_words(shapes: Iterable[tuple[str, Sequence[int]]]) -> list[str]:
    return [f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes]


def told_apart(works: Mapping[str, tuple[str, Collection[str]]]) -> dict[str, str]:
    """From each one's title and settings: the title, with the settings that a namesake lacks."""
    found = {}
    for title, namesakes in grouped(works, lambda work: works[work][0]).items():
        shared = set.intersection(*(set(works[work][1]) for work in namesakes))
        for work in namesakes:
            own = (words for words in works[work][1] if words not in shared)
            found[work] = one_line(" ".join((title, *own)), 200)
    return found
