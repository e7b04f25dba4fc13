"""Markdown in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]")
# Renderers make links of bare addresses, mentions, #1 and emoji codes, whatever is escaped in them.
_SELF_LINKING = re.compile(r"(?<=:)(?=//|\w+:)|(?<=www)(?=\.)|(?<=@)|(?<=#)(?=\d)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()
) -> str:
    rule = ["--:" if index in numbers else "---" for index in range(len(headers))]
    lines = [headers, rule, *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escaped(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
    return _SELF_LINKING.sub("&#8288;", escaped)  # A word joiner, which takes no room.
