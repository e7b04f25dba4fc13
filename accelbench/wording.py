"""Counts and lengths of time, as a sentence gives them."""

from __future__ import annotations


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 4), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"
