"""Decide what to put in an input, from its uses, its type and its name, and say it in words."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from accelbench.graph import tensors
from accelbench.graph.trace import Findings
from accelbench.graph.uses import Kind, Use
from accelbench.report import ModelInput

_MASK = re.compile(r"mask", re.IGNORECASE)
_LENGTH = re.compile(r"(^|[\W_])(seq)?len(gth)?s?($|[\W_])|[a-z]Len(gth)?s?$|LENGTH")
_POSITION = re.compile(r"position|(^|_)pos(_?ids?)?$", re.IGNORECASE)
_SAMPLE_RATE = re.compile(r"^sr$|sampl(e|ing)_?rate", re.IGNORECASE)
_THRESHOLD = re.compile(r"thresh", re.IGNORECASE)
_PAST = re.compile(r"past|cache", re.IGNORECASE)
_WORDS = ("the", "quick", "board", "runs", "a", "model", "well")
_FLOAT_REACH = 2.5  # Of the images, and of any other generated float.
_MOST_IN_A_SETTING = 4
_SHOWN = 8


class Plan(NamedTuple):
    draw: Literal["fixed", "uniform", "ascending", "choice", "images", "spread"]
    words: str
    values: Sequence[Any] = ()
    low: float = 0
    high: float = 0


class UnknowableError(Exception):
    """Nothing in the graph suggests a value. The message is what the input is used as."""


def plan(
    entry: ModelInput,
    findings: Findings,
    others: Sequence[ModelInput],
    given_sizes: Mapping[str, Sequence[int]],
) -> Plan:
    """`given_sizes` holds, for each input, the free sizes that the user settled."""
    found = sorted(findings.uses, key=lambda use: use.kind)
    if entry.dtype == "string":
        return _strings(found)
    low, high = _bounds(entry, found)
    found = [use for use in found if _applies(use, entry, bool(others))]
    first = found[0] if found else Use(Kind.BOUND, "")
    is_whole = "float" not in entry.dtype
    if _is_named_length(entry, first) and (length := _length(entry, others, given_sizes)):
        return _fixed(entry, [min(length[0], high)], f"the length of {length[1]}, by its name")
    if first.kind <= Kind.SETTING:
        if len(first.values) not in (1, math.prod(entry.shape)):
            raise UnknowableError(first.what)
        values = [
            min(max(one, low), high) if first.kind != Kind.SIZE else one for one in first.values
        ]
        if _SAMPLE_RATE.search(entry.name):
            return _setting(entry, low, high)
        return _fixed(entry, values, first.what)
    if first.kind in (Kind.PLACE, Kind.INDEX):
        return _indices(entry, found, low, high)
    if first.kind is Kind.CHOICE:
        return _choice(first, [key for key in first.values if not isinstance(key, bytes)])
    if first.kind is Kind.SWITCH:
        # A merged decoder's switch must agree with whether there is a past.
        past = [one for one in others if _PAST.search(one.name) and len(one.shape) > 1]
        is_off = _PAST.search(entry.name) and past and not any(all(one.shape) for one in past)
        return _fixed(entry, [0] if is_off else first.values, first.what)
    if first.kind <= Kind.MAYBE_MASK or _MASK.search(entry.name):
        value = min(max(first.values[0], low), high) if first.values else 1
        words = "zeros" if value == 0 else "ones" if value == 1 else f"{value:g}"
        return Plan("fixed", f"all {words}, as a mask that keeps everything", [value])
    if is_whole and _POSITION.search(entry.name):
        return Plan("ascending", "0, 1, 2 and so on, as positions, by its name", (), 0, high)
    if _is_setting(entry, others):
        return _setting(entry, low, high)
    return _integers(entry, found, low, high) if is_whole else _floats(entry, found, low, high)


def write_values(values: Sequence[Any]) -> str:
    shown = [
        f"{one:.9g}" if isinstance(one, float) else json.dumps(one, ensure_ascii=False)
        for one in values[:_SHOWN]
    ]
    if len(values) == 1:
        return shown[0]
    return f"[{', '.join(shown)}{', ...' * (len(values) > _SHOWN)}]"


def _applies(use: Use, entry: ModelInput, has_company: bool) -> bool:
    if use.kind in (Kind.MASK, Kind.MAYBE_MASK) and not _MASK.search(entry.name):
        # Bytes that multiply something are a picture, and a lone input is the data itself.
        is_picture = entry.dtype in ("uint8", "int8") and len(entry.shape) > 2
        return use.kind is Kind.MASK and has_company and not is_picture
    if use.kind is Kind.CHOICE:
        return any(not isinstance(key, bytes) for key in use.values)
    if use.kind is Kind.SWITCH or (use.kind <= Kind.SETTING and "float" in entry.dtype):
        # Data that is reduced to a switch or a size, such as the greatest score, stays data.
        return len(entry.shape) < 2 or math.prod(entry.shape) <= _MOST_IN_A_SETTING
    return True


def _bounds(entry: ModelInput, found: Sequence[Use]) -> tuple[float, float]:
    """Within every use's bounds and the type's. Uses that contradict each other leave the last."""
    low, high = tensors.limits(entry.dtype)
    for use in found:
        lower, upper = max(low, use.low), min(high, use.high)
        if "float" not in entry.dtype and math.isfinite(lower + upper):
            lower, upper = math.ceil(lower), math.floor(upper)
        if lower <= upper:
            low, high = lower, upper
    return low, high


def _fixed(entry: ModelInput, values: Sequence[float], what: str) -> Plan:
    kind = bool if entry.dtype == "bool" else float if "float" in entry.dtype else int
    typed = [kind(one) for one in values]
    return Plan("fixed", f"assumed to be {write_values(typed)}, as {what}", typed)


def _is_named_length(entry: ModelInput, first: Use) -> bool:
    """Unless the graph shows what it is, which a mere count or a free size does not."""
    is_shown = first.kind in (Kind.START, Kind.PLACE, Kind.INDEX) or (
        first.kind is Kind.LENGTH and first.values and first.values[0] == first.high
    )
    is_one_number = len(entry.shape) < 2 or math.prod(entry.shape[1:]) == 1
    is_whole = entry.dtype in ("int32", "int64")
    return bool(_LENGTH.search(entry.name)) and is_whole and is_one_number and not is_shown


def _length(
    entry: ModelInput, others: Sequence[ModelInput], given_sizes: Mapping[str, Sequence[int]]
) -> tuple[int, str] | None:
    """The full length of the input that it goes with, and that input's name."""
    wide = [one for one in others if len(one.shape) > 1]
    if not wide or _PAST.search(entry.name):
        wide = [one for one in wide if _PAST.search(one.name) and given_sizes[one.name]]
    if not wide:
        return None
    partner = max(
        wide,
        key=lambda one: (
            len(os.path.commonprefix([one.name, entry.name])),  # noqa: RUF071
            bool(given_sizes[one.name]),
        ),
    )
    return max(given_sizes[partner.name] or partner.shape), partner.name


def _indices(entry: ModelInput, found: Sequence[Use], low: float, high: float) -> Plan:
    tables = [use for use in found if use.kind in (Kind.PLACE, Kind.INDEX)]
    tightest = min(tables, key=lambda use: use.high)
    low = max(low, min(0, high)) if high > 0 else low
    is_place = found[0].kind is Kind.PLACE or _POSITION.search(entry.name)
    is_all = low == 0 and f" {high + 1:.0f} " in tightest.what
    words = tightest.what if is_all else f"{low:.9g} to {high:.9g}, as {tightest.what}"
    if is_place and high > low:
        return Plan("ascending", f"{words}, counting up", (), low, high)
    return Plan("uniform", words, (), low, high)


def _strings(found: Sequence[Use]) -> Plan:
    for use in found:
        if keys := [key.decode(errors="replace") for key in use.values if isinstance(key, bytes)]:
            return _choice(use, keys)
    if any(use.what == "a number" for use in found):
        return Plan("choice", "digits, as text that is cast to a number", "123456789")
    return Plan("choice", "common words", _WORDS)


def _choice(use: Use, keys: Sequence[Any]) -> Plan:
    return Plan("choice", f"drawn from {use.what}", keys)


def _is_setting(entry: ModelInput, others: Sequence[ModelInput]) -> bool:
    """A number or a few beside the data, such as a gain, a speed or a flag."""
    size = math.prod(entry.shape)
    is_few = size <= (_MOST_IN_A_SETTING if "float" in entry.dtype else 1) and len(entry.shape) < 2
    has_data = any(one.batch_axis is not None or math.prod(one.shape) > size for one in others)
    return entry.batch_axis is None and is_few and has_data


def _setting(entry: ModelInput, low: float, high: float) -> Plan:
    if _SAMPLE_RATE.search(entry.name) and high >= 16_000:
        return _fixed(entry, [16_000], "a sample rate, by its name")
    if _THRESHOLD.search(entry.name) and "float" in entry.dtype:
        return _fixed(entry, [min(max(0.5, low), high)], "a threshold, by its name")
    return _fixed(entry, [min(max(1, low), high)], "a flag or a factor")


def _reason(found: Sequence[Use], low: float, high: float) -> str:
    """The use that narrowed the values."""
    narrowing = (use for use in found if use.low > low - 1 or use.high < high + 1)
    return next((f", as {use.what}" for use in narrowing), "")


def _integers(entry: ModelInput, found: Sequence[Use], low: float, high: float) -> Plan:
    limits = tensors.limits(entry.dtype)
    if entry.dtype == "bool":
        return Plan("uniform", "true and false", (), 0, 1)
    if limits[1] > 255:
        low = min(max(low, 0), max(low, high - 1))
        high = min(high, low + 1)
    if (low, high) == limits:
        return Plan("uniform", "the type's whole range", (), low, high)
    words = "zeros and ones" if (low, high) == (0, 1) else f"{low} to {high}"
    return Plan("uniform", words + _reason(found, low, high), (), low, high)


def _floats(entry: ModelInput, found: Sequence[Use], low: float, high: float) -> Plan:
    if low > -_FLOAT_REACH or high < _FLOAT_REACH:
        low = max(low, min(-2, high - 2))
        high = min(high, max(2, low + 2))
        words = f"uniform, within {low:.4g} to {high:.4g}{_reason(found, low, high)}"
        return Plan("uniform", words, (), low, high)
    shape = entry.shape
    is_image = len(shape) == 4 and shape[0] == 1 and shape[1] in (1, 3) and all(shape)
    if is_image and not _PAST.search(entry.name):
        return Plan("images", "synthetic images")
    return Plan("spread", "uniform, within -2 to 2")
