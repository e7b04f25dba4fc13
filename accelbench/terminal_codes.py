"""Other programs' output, without what was meant for a terminal."""

from __future__ import annotations

import re

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # Colours, and the cursor.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x1b[()][0-~]"
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def without_controls(text: str) -> str:
    """Nor any control character but the tab and the line feed."""
    return _CONTROLS.sub("", without_escapes(text))
