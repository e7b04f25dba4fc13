"""Sophgo's TPU-MLIR."""

from __future__ import annotations

import json

from accelbench.exporters.vendor import (
    CALIBRATION_LIST,
    MODEL,
    Order,
    Recipe,
    Vendor,
    listed_calibration,
)

_MODES = {"fp16": "F16", "fp32": "F32", "bf16": "BF16", "int8": "INT8"}


def _recipe(order: Order) -> Recipe:
    shapes = json.dumps([one.shape for one in order.inputs], separators=(",", ":"))
    transform = [
        *("model_transform.py", "--model_name", "model", "--model_def", MODEL),
        *("--input_shapes", shapes, "--mlir", "model.mlir"),
        *("--channel_format", "none") * any(len(one.shape) != 4 for one in order.inputs),
    ]
    deploy = [
        *("model_deploy.py", "--mlir", "model.mlir", "--chip", str(order.wish.chip)),
        *("--quantize", _MODES[order.wish.precision], "--model", "model.bmodel"),
    ]
    if not order.calibration:
        return Recipe(commands=[transform, deploy], made="model.bmodel")
    calibrate = [
        *("run_calibration.py", "model.mlir", "--data_list", CALIBRATION_LIST),
        *("--input_num", str(len(order.calibration)), "-o", "calibration.table"),
    ]
    return Recipe(
        commands=[transform, calibrate, [*deploy, "--calibration_table", "calibration.table"]],
        made="model.bmodel",
        data=listed_calibration(order, ","),
    )


VENDOR = Vendor(
    name="sophgo",
    tool="tpu-mlir",
    suffix=".bmodel",
    precisions=tuple(_MODES),
    chips=("bm1684x", "bm1684", "bm1688", "bm1690", "cv186x"),
    recipe=_recipe,
    program="model_deploy.py",
    ask_version=("model_deploy.py", "--version"),
    version_line="^model_deploy[^ ]* ([^ ]+)$",
    install="On Ubuntu 22.04 with Python 3.10, or in Sophgo's image: pip install 'tpu_mlir[onnx]'",
    refusals={r"Op not support.+": r"\g<0>"},
)
