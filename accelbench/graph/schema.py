"""ONNX's protobuf classes, without the rest of the onnx package.

`import onnx` spends most of a second registering NumPy types that reading a graph does not need,
which is a third of the time to a model's first window.
"""

from __future__ import annotations

import importlib
import importlib.util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["onnx"]


def _generated_module() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    if package and package.origin:
        file = Path(package.origin).with_name("onnx_ml_pb2.py")
        spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", file)
        if file.is_file() and spec and spec.loader:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return importlib.import_module("onnx")


if TYPE_CHECKING:
    import onnx
else:
    onnx = _generated_module()
