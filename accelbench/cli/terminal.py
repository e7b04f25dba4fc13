"""Shared pieces of terminal output. Names come from users, so none is ever read as markup."""

from __future__ import annotations

import math
import os
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Column, Table
from rich.text import Text

from accelbench.errors import one_line


class _Console(Console):
    def print(self, *objects: Any, **how: Any) -> None:
        """In a pipe, without the spaces that pad the last cell of each row."""
        if self.file.isatty():
            super().print(*objects, **how)
            return
        with self.capture() as printed:
            super().print(*objects, **how)
        *lines, rest = printed.get().split("\n")
        trimmed = "".join(f"{line.rstrip(' ')}\n" for line in lines) + rest
        super().print(Segments([Segment(trimmed)]), crop=False)

    def on_broken_pipe(self) -> None:
        """A reader that has had enough (`| head`) changes nothing about the run's outcome."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # In a pipe nothing is folded, so that a path or a reason stays on one line.
    width = None if stream.isatty() else 100_000
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def text(words: str, style: str = "") -> Text:
    return Text(one_line(words, 2000), style=style)


def table(*headers: str, left: int = 0) -> Table:
    """The first `left` columns hold words, and the rest numbers."""
    columns = (
        Column(header, justify="left" if index < left else "right", overflow="fold")
        for index, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)


def fields(*rows: tuple[str, str]) -> Table:
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows:
        grid.add_row(text(name), text(value))
    return grid


def number(value: float | None) -> str:
    """At least three significant digits, and no exponent."""
    if value is None:
        return "-"
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"
