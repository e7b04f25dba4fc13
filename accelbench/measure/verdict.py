"""Get the right outputs for a batch, and judge the ones that the inference process saved."""

from __future__ import annotations

from pathlib import Path

from accelbench.measure import reference, scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.conclude import official_entry
from accelbench.messages import Checked, Prepared
from accelbench.zoo import probes


def check_outputs(prepared: Prepared, batch: int, threads: int, precision: str) -> Checked:
    if why_not := save_reference(prepared, batch, threads):
        return Checked(deviation=None, why_not=why_not)
    files = scratch.Scratch(prepared.scratch, prepared.model, batch)
    calls, right = files.checked_calls(prepared.runtime.backend.streams), files.references()
    actual = [scratch.load(files.output_path(index)) for index in range(len(calls))]
    deviation = worst_deviation(
        [right[call] for call in calls], actual, [files.orders[call] for call in calls], precision
    )
    return Checked(deviation=deviation)


def save_reference(prepared: Prepared, batch: int, threads: int) -> str:
    """Leave the right outputs in the scratch folder, or return why there are none."""
    files = scratch.Scratch(prepared.scratch, prepared.model, batch)
    if files.reference_path(len(files.orders) - 1).exists():
        return ""
    try:
        if entry := official_entry(prepared.model):
            expected = probes.stacked_outputs(entry, files.orders, entry.outputs)
        else:
            expected = reference.computed(Path(prepared.path), files, threads)
    except reference.NoReference as error:
        return str(error)
    for call, outputs in enumerate(expected):
        scratch.save(files.reference_path(call), outputs)
    return ""
