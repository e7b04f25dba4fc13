"""Read a text file as people really save it."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import Any

from accelbench.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, what: str, limit_mb: int, *, may_be_empty: bool = False) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from None
    if len(data) > limit_mb * 2**20:
        raise InputError(f"{path} is over {limit_mb} MB, too large for a {what}. Check the path.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 or UTF-16 text. If it is the {what}, save it as UTF-8."
        ) from None
    # DOS editors end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip() and not may_be_empty:
        raise InputError(f"The {what} {path} is empty. Check the path.")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"


def parse_json(text: str, path: Path) -> Any:
    """Strict JSON: a repeated key or a NaN is refused, since readers disagree on them."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table:
                raise InputError(f"{path} has the key {key!r} twice. Remove one.")
            table[key] = value
        return table

    def refuse(constant: str) -> None:
        raise InputError(f"{path} has {constant}, which JSON does not allow. Use a number.")

    try:
        return json.loads(text, object_pairs_hook=unique, parse_constant=refuse)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: "
            f"{cause}. {_likely_remedy(text, error.pos)}"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path} nests too deeply or has an enormous number. Check the path."
        ) from None


def _likely_remedy(text: str, position: int) -> str:
    before, after = text[:position].rstrip()[-2:], text[position : position + 40].lstrip()
    if not after:
        return "The file is cut short; copy it again."
    if after.startswith(("/", "#")):
        return "JSON has no comments; remove it."
    if before.endswith(",") and before[:1].isdigit() and after[0].isdigit():
        return "Write decimals with a point."
    if (before.endswith(",") and after[0] in "]}") or after[0] == ",":
        return "Remove the extra comma."
    if after[0] in "'\u201c\u201d\u2018":
        return 'Use straight double quotes (").'
    if not before:
        return "Remove whatever stands before the opening brace."
    return "Mend that line."
