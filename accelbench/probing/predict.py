"""From the matrix to what will happen to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from accelbench.probing.results import Cell, Outlook, Prediction
from accelbench.probing.suite import Entry

_FAILED = ("wrong", "unsupported")
_UNSURE = ("not_probed", "doubtful")
# The first that applies: an outlook, the statuses behind it, and of foldable variants or others.
_RULES: tuple[tuple[Outlook, tuple[str, ...], bool], ...] = (
    ("blocked", _FAILED, False),
    ("unknown", _UNSURE, False),
    ("needs_folding", (*_FAILED, *_UNSURE), True),
    ("falls_back", ("cpu",), False),
)


def outlook(
    model: str, entries: Sequence[Entry], cells: Mapping[int, Cell], *, fits: bool
) -> Prediction:
    if not fits:
        return Prediction(model=model, outlook="too_large", because_of=[])
    live = [one.number for one in entries if one.models.get(model) is False]
    if live and all(cells[number].status == "cpu" for number in live):  # A run refuses that.
        return Prediction(model=model, outlook="blocked", because_of=live)
    for found, statuses, is_foldable in _RULES:
        numbers = [
            one.number
            for one in entries
            if one.models.get(model) == is_foldable and cells[one.number].standing in statuses
        ]
        if numbers:
            return Prediction(model=model, outlook=found, because_of=numbers)
    return Prediction(model=model, outlook="ports", because_of=[])
