"""Rockchip's rknn-toolkit2, which is a library and has no command for all that is needed."""

from __future__ import annotations

import json

import numpy as np

from accelbench.backends.vendors.ports import Array
from accelbench.exporters.vendor import (
    CALIBRATION_LIST,
    MODEL,
    PYTHON,
    SCRIPTS,
    Order,
    Recipe,
    Vendor,
    Wish,
    listed_calibration,
)

_SCRIPT = SCRIPTS / "for_rknn.py"
_ASK = "from importlib.metadata import version as v; print('rknn-toolkit2', v('rknn-toolkit2'))"


def _recipe(order: Order) -> Recipe:
    data = listed_calibration(order, " ")
    config: dict[str, object] = {"target_platform": order.wish.chip}
    if normalisation := order.wish.normalisation:
        config["mean_values"] = [np.broadcast_to(normalisation.mean, 3).tolist()]
        config["std_values"] = [np.broadcast_to(normalisation.std, 3).tolist()]
    # Each key is a method of the toolkit's, and its value the arguments.
    steps = {
        "config": config,
        "load_onnx": {"model": MODEL},
        "build": {"do_quantization": bool(data), "dataset": CALIBRATION_LIST if data else None},
        "export_rknn": {"export_path": "model.rknn"},
    }
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in steps.items())
    return Recipe(
        commands=[[PYTHON, _SCRIPT.name, "config.json"]],
        made="model.rknn",
        configs={"config.json": "{\n" + ",\n".join(lines) + "\n}\n"},
        data=data,
        scripts=[_SCRIPT],
    )


def _simulated(_: Wish, rgb: Array) -> Array:
    return np.moveaxis(np.rint(rgb), -1, 1).astype(np.float32, order="C")


VENDOR = Vendor(
    name="rknn",
    tool="rknn-toolkit2",
    suffix=".rknn",
    precisions=("fp16", "int8"),
    chips=("rk3588", "rk3576", "rk3568", "rk3566", "rk3562", "rv1126b"),
    recipe=_recipe,
    program=PYTHON,
    ask_version=(PYTHON, "-c", _ASK),
    version_line="^rknn-toolkit2 ([^ ]+)$",
    setup="rknn-toolkit2",
    install="On x86-64, run `bench setup rknn-toolkit2`, or: pip install rknn-toolkit2",
    refusals={},
    unusable={
        r"No lowering found .*node type = (\w+)": r"Rockchip's runtime has no \1. "
        r"Try `bench prune --avoid \1`, or `bench cut`"
    },
    newest_opset=19,
    pixels=("rgb",),
    simulated=_simulated,
)
