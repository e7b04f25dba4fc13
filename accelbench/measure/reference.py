"""The right outputs of a user's model: ONNX Runtime's on the CPU, unoptimised."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accelbench.measure import scratch
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import Tensors

_RANDOM_TRIES = 40


class NoReference(Exception):  # noqa: N818
    """The outputs cannot be checked. The message says why."""


def computed(model: Path, files: scratch.Scratch, threads: int) -> list[Tensors]:
    """At the real batch size, since a user's model may mix its rows."""
    from accelbench.backends import ort

    try:
        reference = ort.load_reference(model, threads)
        outputs = [reference(feed) for feed in files.feeds()]
        # One draw of a few labels often comes out the same twice.
        for call in range(_RANDOM_TRIES if _draws_random_numbers(model) else 1):
            at = call % len(outputs)
            again = reference(files.feed(at))
            change = worst_deviation([outputs[at]], [again], [files.orders[at]], "fp32")
            if not change.passed:
                break
    except Exception as error:
        raise NoReference(f"the reference failed: {ort.failure(error).detail}") from None
    if not change.passed:
        raise NoReference(
            f"the reference does not repeat itself: the model is random, in {change.output}"
        )
    tensors = (tensor for one_call in outputs for tensor in one_call.values())
    if not any(t.size and (t.dtype.kind != "f" or np.isfinite(t).any()) for t in tensors):
        raise NoReference("the reference outputs are all empty or NaN on these inputs")
    return outputs


def _draws_random_numbers(path: Path) -> bool:
    from accelbench.graph import file, walk

    return any(node.op_type in walk.RANDOM for node in walk.every_node(file.read_model(path)))
