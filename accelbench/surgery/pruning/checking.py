"""Whether a pruned file gives its source's answers, by the check that `bench run` makes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accelbench.backends import ort
from accelbench.graph import census, declared, file
from accelbench.host import cpus
from accelbench.measure import reference, scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.conclude import official_entry
from accelbench.measure.feeds import Tensors
from accelbench.measure.reference import NoReference
from accelbench.report import Deviation
from accelbench.surgery.files import Source
from accelbench.zoo import condense, probes

FREE_BATCHES = (1, 3)


class DoesNotRunError(Exception):
    """The pruned model does not load or run. The message says why."""


class Verdict(NamedTuple):
    worst: Deviation
    batches: list[int]
    against: str


def compare(source: Source, pruned: Path, batch: int | None, folder: Path) -> Verdict:
    """The two are never loaded at once. Raises `NoReference` if there are no right answers."""
    outline = file.read_model(pruned)
    inputs = [one.name for one in declared.inputs(outline)]
    outputs = [one.name for one in declared.outputs(outline)]
    model, threads = source.model, cpus.default_threads(cpus.allowed_cpus())
    if not any(entry.batch_axis is not None for entry in model.inputs):
        batch = model.fixed_batch or 1
    scratch.save_items(folder, source.items)
    runs = {
        size: scratch.Scratch(str(folder), model, size)
        for size in ([batch] if batch else FREE_BATCHES)
    }
    right: dict[int, list[Tensors]] = {}
    for size, files in runs.items():
        try:
            right[size] = _right_answers(source, files, outputs, threads)
        except NoReference:
            if not right:  # Otherwise the source's batch is free in name only.
                raise
    with _explained():
        run = ort.load_reference(pruned, threads)
    # INT8's own tolerance is for quantising a model, and would pass a wrong rewrite.
    precision = "fp32" if census.precision(source.outline) in ("fp32", "fp64") else "fp16"
    deviations: list[Deviation] = []
    for size, expected in right.items():
        actual = []
        for feed in runs[size].feeds():
            with _explained():
                found = run({name: feed[name] for name in inputs})
            deviations += _misshapen(source, found, size)
            actual.append(condense.as_checked(model, found))
        deviations.append(worst_deviation(expected, actual, runs[size].orders, precision))
    worst = max(deviations, key=lambda one: (not one.passed, one.used or 0))
    against = "the shipped outputs" if official_entry(model) else "the source"
    return Verdict(worst, list(right), against)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The runtime's errors share no base class.
        reason = ort.failure(error)
        raise (MemoryError if reason.kind == "oom" else DoesNotRunError)(reason.detail) from None


def _right_answers(
    source: Source, files: scratch.Scratch, kept: Collection[str], threads: int
) -> list[Tensors]:
    if entry := official_entry(source.model):
        return probes.stacked_outputs(entry, files.orders, kept)
    names = [value.name for value in source.outline.graph.output]
    found = [
        {part: tensor for part, tensor in outputs.items() if _output_of(part, names) in kept}
        for outputs in reference.computed(source.path, files, threads)
    ]
    tensors = (tensor for outputs in found for tensor in outputs.values())
    if not any(t.size and (t.dtype.kind != "f" or np.isfinite(t).any()) for t in tensors):
        raise NoReference("the outputs to keep are all empty or NaN on these inputs")
    return found


def _output_of(part: str, names: Collection[str]) -> str:
    """A sequence or a map comes as several tensors, whose names begin with its own."""
    return part if part in names else max(filter(part.startswith, names), key=len)


def _misshapen(source: Source, outputs: Tensors, batch: int) -> Iterator[Deviation]:
    """The shipped outputs are condensed, which leaves no trace of their shapes."""
    if entry := official_entry(source.model):
        for name, tensor in outputs.items():
            if list(tensor.shape) != (right := [batch, *entry.outputs[name][1:]]):
                problem = f"has shape {list(tensor.shape)}, not {right}"
                yield Deviation(output=name, row=0, error=0.0, allowed=0.0, mismatch=problem)
