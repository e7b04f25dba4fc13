"""A model whose time is in proportion to its layers, since they are all the same one."""

import numpy as np
from onnx.helper import make_node

from .models import save, stored, tensor

WIDTH = 128


def layers(path, count, rows=256):
    # A rotation, so that the values neither die out nor blow up.
    rotation, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(WIDTH, WIDTH)))
    names = ["x", *(f"after{index}" for index in range(1, count)), "y"]
    nodes = [make_node("MatMul", [names[n], "w"], [names[n + 1]]) for n in range(count)]
    ends = [[tensor(name, ["batch", rows, WIDTH])] for name in "xy"]
    return save(path, nodes, *ends, [stored("w", rotation, np.float32)])
