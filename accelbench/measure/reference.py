"""The right outputs of a user's model: ONNX Runtime's on the CPU, unoptimised."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accelbench.measure import scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors


class NoReference(Exception):  # noqa: N818
    """The outputs cannot be checked. The message says why."""


def computed(model: Path, files: scratch.Scratch, threads: int) -> list[Tensors]:
    """At the real batch size, since a user's model may mix its rows."""
    from accelbench.backends import ort

    try:
        reference = ort.load_reference(model, threads)
        outputs = [reference(feed) for feed in (*files.feeds(), files.feed(0))]
    except Exception as error:
        raise NoReference(f"the reference failed: {ort.failure(error).detail}") from None
    again = outputs.pop()
    if not worst_deviation(outputs[:1], [again], files.orders[:1], "fp32").passed:
        raise NoReference("the reference does not repeat itself: the model is random")
    tensors = (tensor for one_call in outputs for tensor in one_call.values())
    if not any(t.size and (t.dtype.kind != "f" or np.isfinite(t).any()) for t in tensors):
        raise NoReference("the reference outputs are all empty or NaN on these inputs")
    return outputs
