"""Get the right outputs for a batch, and judge the ones that the inference process saved."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accelbench.measure import feeds, scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors
from accelbench.messages import Checked, Prepared
from accelbench.zoo import catalogue, probes


class _NoReference(Exception):  # noqa: N818
    pass


def check_outputs(prepared: Prepared, batch: int, threads: int) -> Checked:
    if why_not := save_reference(prepared, batch, threads):
        return Checked(deviation=None, why_not=why_not)
    files = scratch.Scratch(prepared.scratch, prepared.model, batch)
    actual = [scratch.load(files.output_path(call)) for call in range(len(files.orders))]
    deviation = worst_deviation(files.references(), actual, files.orders, prepared.precision)
    return Checked(deviation=deviation)


def save_reference(prepared: Prepared, batch: int, threads: int) -> str:
    """Leave the right outputs in the scratch folder, or return why there are none."""
    files = scratch.Scratch(prepared.scratch, prepared.model, batch)
    if files.reference_path(len(files.orders) - 1).exists():
        return ""
    try:
        if prepared.model.weights == "seeded":
            expected = _shipped(prepared.model.name, files)
        else:
            expected = _computed(Path(prepared.path), files, threads)
    except _NoReference as error:
        return str(error)
    for call, outputs in enumerate(expected):
        scratch.save(files.reference_path(call), outputs)
    return ""


def _shipped(name: str, files: scratch.Scratch) -> list[Tensors]:
    entry = catalogue.find(name)
    assert entry is not None
    samples = probes.sample_outputs(entry)
    return [feeds.stack(samples, order, dict.fromkeys(entry.outputs, 0)) for order in files.orders]


def _computed(model: Path, files: scratch.Scratch, threads: int) -> list[Tensors]:
    """At the real batch size, since a user's model may mix its rows."""
    from accelbench.backends import ort

    try:
        reference = ort.load_reference(model, threads)
        outputs = [reference(feed) for feed in (*files.feeds(), files.feed(0))]
    except Exception as error:
        raise _NoReference(f"the reference failed: {ort.failure(error).detail}") from None
    again = outputs.pop()
    if not worst_deviation(outputs[:1], [again], files.orders[:1], "fp32").passed:
        raise _NoReference("the reference does not repeat itself: the model is random")
    tensors = (tensor for one_call in outputs for tensor in one_call.values())
    if not any(t.size and (t.dtype.kind != "f" or np.isfinite(t).any()) for t in tensors):
        raise _NoReference("the reference outputs are all empty or NaN on these inputs")
    return outputs
