"""Tensors of the element types that NumPy lacks, to and from their bytes.

Everywhere else they are held in float32, int8 or uint8, and are rounded when they are fed.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# By ONNX's name for each: its code there, and its name in ml_dtypes.
TYPES = {
    "bfloat16": (16, "bfloat16"),
    "float8e4m3fn": (17, "float8_e4m3fn"),
    "float8e4m3fnuz": (18, "float8_e4m3fnuz"),
    "float8e5m2": (19, "float8_e5m2"),
    "float8e5m2fnuz": (20, "float8_e5m2fnuz"),
    "uint4": (21, "uint4"),
    "int4": (22, "int4"),
    "float8e8m0": (24, "float8_e8m0fnu"),
    "uint2": (25, "uint2"),
    "int2": (26, "int2"),
}


def carrier(name: str) -> str:
    return "float32" if "float" in name else f"{name[:-1]}8"


def dtype(name: str) -> np.dtype[Any]:
    import ml_dtypes  # Slow to import, and few models need it.

    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, TYPES[name][1]))
    return found


def size_bytes(name: str, shape: Sequence[int]) -> int:
    return (math.prod(shape) * _bits(name) + 7) // 8


def to_bytes(name: str, values: NDArray[Any]) -> bytes:
    rounded = np.ascontiguousarray(values).astype(dtype(name)).ravel()
    if (bits := _bits(name)) >= 8:
        return rounded.tobytes()
    spread = np.unpackbits(rounded.view(np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(spread, bitorder="little").tobytes()


def from_bytes(name: str, data: bytes, shape: Sequence[int]) -> NDArray[Any]:
    raw = np.frombuffer(data, np.uint8)
    if (bits := _bits(name)) < 8:
        spread = np.unpackbits(raw, count=math.prod(shape) * bits, bitorder="little")
        raw = np.packbits(spread.reshape(-1, bits), axis=1, bitorder="little").ravel()
    return raw.view(dtype(name)).astype(carrier(name)).reshape(shape)


def _bits(name: str) -> int:
    return int(re.findall(r"\d+", name)[0])
