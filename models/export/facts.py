"""Read a model's catalogue entry off its assembled file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx

from accelbench.graph.describe import describe_file
from accelbench.zoo.catalogue import Facts
from accelbench.zoo.weights import Weight

from .spec import Spec


def describe(spec: Spec, path: Path, recipe: Sequence[Weight], data_file: str | None) -> Facts:
    """By the same reading that `bench inspect` gives a user's file."""
    onnx.checker.check_model(path, full_check=True)
    found = describe_file(path)[0]
    if found.macs is None or found.opset is None:
        raise ValueError(f"{spec.name} cannot be described: {found.null_reasons}")
    return Facts(
        name=spec.name,
        tier=spec.tier,
        domain=spec.domain,
        task=spec.task,
        sha256=found.sha256,
        size_bytes=found.size_bytes,
        parameters=sum(weight.size_bytes for weight in recipe) // 4,
        macs=found.macs,
        opset=found.opset,
        operators=found.operators,
        inputs=[one.given for one in spec.inputs],
        probes={one.given.name: one.probe for one in spec.inputs},
        outputs=spec.outputs,
        data_file=data_file,
        prefill_tokens=spec.prefill_tokens,
    )
