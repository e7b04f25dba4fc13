"""The formats that can be brought into ONNX."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from accelbench.graph.foreign import CAFFE, PADDLE, Foreign


@dataclass(frozen=True, kw_only=True)
class Format(Foreign):
    tool: str  # Also its name in `bench setup`.
    script: Path  # Runs in the tool's interpreter.
    runtime: str  # What runs the source, to compare with.
    opset: int
    refusals: Mapping[str, str]  # From a pattern in the tool's output to a reason.


FORMATS = (
    Format(
        **asdict(PADDLE),
        tool="paddle2onnx",
        script=Path(__file__).with_name("from_paddle.py"),
        runtime="Paddle Inference",
        opset=17,
        refusals={
            r"unlisted operators: (.+)[\s\S]*Due to the unsupported": r"it lacks the operator \1",
            r"Failed to convert PaddlePaddle model: (.+)": r"\1",
            r"\[ERROR\]\[Paddle2ONNX\] (.+)": r"\1",
        },
    ),
    Format(
        **asdict(CAFFE),
        tool="caffe2onnx",
        script=Path(__file__).with_name("from_caffe.py"),
        runtime="OpenCV",
        opset=13,
        refusals={
            r"Failed type not support: (.+)": r"it has no ONNX form for the layer type \1",
            r"Failed at layer (.+), layer's bottom": r"it cannot find the input of the layer \1",
        },
    ),
)
