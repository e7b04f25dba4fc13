"""The one error that users see as a single line, and helpers to word it."""

from __future__ import annotations

from collections.abc import Iterable


class InputError(Exception):
    """Something the user can mend. The message is one line: the cause, then the remedy."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them when none is near."""
    import difflib

    names = {name.lower(): name for name in valid}
    near = difflib.get_close_matches(wrong.lower()[:200], names, n=1, cutoff=0.5)
    if near:
        return f"Did you mean {names[near[0]]}?"
    return f"Choose from: {', '.join(names.values())}."


def one_line(text: str, limit: int = 400) -> str:
    """Fold foreign text (a runtime's error, a meter's output) into one printable line."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))
    if len(line) <= limit:
        return line
    # Runtimes put the place first and the cause last, so keep both ends.
    return f"{line[: limit // 3]} ... {line[-(limit * 2 // 3) :]}"
