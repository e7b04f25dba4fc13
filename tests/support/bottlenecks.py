"""Real bottlenecks, planted one at a time for `bench diagnose` to find."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from accelbench.host import cpus

from . import sysfs, toolchains
from .models import node, save, stored, tensor

STEPS = """\
import time
import numpy as np

photo = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), dtype=np.uint8)

def resize(inputs):
    scaled = (photo.astype(np.float64) / 255 - 0.5) / 0.25
    small = scaled[::16, ::30][:64, :64].transpose(2, 0, 1)
    return {"x": small[None].astype(np.float32)}

def camera(inputs):
    time.sleep(1 / 60)

def suppress(outputs):
    scores = outputs["y"].ravel().tolist() * 8
    return [a for a in scores if sum(abs(a - b) < 1e-3 for b in scores) < 12]
"""
_SPIN = "while True: pass"
_IN_BURSTS = (
    "import time\n"
    "while True:\n"
    "    if time.monotonic() % 2 > 1:\n"
    "        time.sleep(2 - time.monotonic() % 2)"
)


class Plant(NamedTuple):
    kind: str | None  # The class of its cause. None is a healthy run.
    arrange: Callable  # From a `Bench` and an `ExitStack` to the command's arguments.


def _weights(name, *shape):
    """Scaled so that a long chain of layers neither fades nor grows."""
    fan_in = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
    draw = np.random.default_rng(list(name.encode()))
    return stored(name, draw.normal(0, (2 / fan_in) ** 0.5, shape), np.float32)


def _chain(path, steps, shape, out_shape, initializers=()):
    """Each step is an operator, its other inputs and its attributes."""
    names = ["x", *(f"t{index}" for index in range(len(steps) - 1)), "y"]
    nodes = [
        node(operator, [names[at], *others], [names[at + 1]], name=f"n{at}", **attributes)
        for at, (operator, others, attributes) in enumerate(steps)
    ]
    return save(path, nodes, [tensor("x", shape)], [tensor("y", out_shape)], initializers)


def convolutions(path, layers=8, channels=32, side=64, wide=None):
    """Equal layers, each with its normalisation. `wide` gives one of them a kernel of that size."""
    steps, weights = (
        [],
        [stored(name, np.linspace(0.8, 1.2, channels), np.float32) for name in "sv"],
    )
    weights += [stored(name, np.linspace(-0.1, 0.1, channels), np.float32) for name in "bm"]
    for layer in range(layers):
        size = wide if wide and layer == 2 else 3
        weights.append(_weights(f"w{layer}", channels, channels if layer else 3, size, size))
        steps += [
            ("Conv", [f"w{layer}"], {"pads": [size // 2] * 4}),
            ("BatchNormalization", list("sbmv"), {}),
            ("Relu", [], {}),
        ]
    steps += [("GlobalAveragePool", [], {}), ("Flatten", [], {})]
    return _chain(path, steps, ["batch", 3, side, side], ["batch", channels], weights)


def tiny_nodes(path, count=3000):
    steps = [("Sin", [], {}), ("Add", ["half"], {})] * (count // 2)
    # The input comes back at the end, or every input would give the same answer.
    half = [stored("half", 0.5, np.float32)]
    return _chain(path, [*steps, ("Mul", ["x"], {})], ["batch", 16], ["batch", 16], half)


def transposes(path):
    turn = [("Transpose", [], {"perm": [0, 3, 2, 1]}), ("Conv", ["w"], {"group": 64})]
    steps = [*turn * 8, ("GlobalAveragePool", [], {}), ("Flatten", [], {})]
    scales = [stored("w", np.linspace(0.9, 1.1, 64).reshape(64, 1, 1, 1), np.float32)]
    return _chain(path, steps, ["batch", 64, 64, 64], ["batch", 64], scales)


def partitioned(path, parts=30):
    """Few providers have Det, so each one ends a partition."""
    nodes, last = [], "x"
    for part in range(parts):
        nodes += [
            node("MatMul", [last, "w"], [f"mixed{part}"]),
            node("Tanh", [f"mixed{part}"], [f"square{part}"]),
            node("Det", [f"square{part}"], [f"volume{part}"]),
            node("Tanh", [f"volume{part}"], [f"bounded{part}"]),
            node("Unsqueeze", [f"bounded{part}", "axes"], [f"shift{part}"]),
            node("Add", [last, f"shift{part}"], [last := f"t{part}" if part < parts - 1 else "y"]),
        ]
    shape = [1, 64, 4, 4]
    small = stored("w", np.eye(4) * 0.3, np.float32)
    ends = [tensor("x", shape)], [tensor("y", shape)]
    return save(path, nodes, *ends, [small, stored("axes", [2, 3], np.int64)])


def foldable(path):
    """Nearly all of its work is on constants, which any optimisation does once."""
    nodes = [node("MatMul", ["a", "b"], ["both"]), node("MatMul", ["x", "both"], ["y"])]
    ends = [tensor("x", ["batch", 256])], [tensor("y", ["batch", 256])]
    return save(path, nodes, *ends, [_weights("a", 256, 256), _weights("b", 256, 256)])


def huge_outputs(path):
    steps = [("MatMul", ["w"], {}), ("Tile", ["times"], {})]
    weights = [_weights("w", 256, 256), stored("times", [1, 32_768], np.int64)]
    return _chain(path, steps, ["batch", 256], ["batch", 256 * 32_768], weights)


def steps_file(bench):
    (path := bench.folder / "steps.py").write_text(STEPS)
    return path


@contextmanager
def hogs(code, count):
    started = [
        subprocess.Popen([sys.executable, "-S", "-c", code], start_new_session=True)
        for _ in range(count)
    ]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.wait()


def replay_a_board(root, *, celsius, mhz, cooling):
    sysfs.thermal_zone(root, 0, "cpu-thermal", 1000 * celsius, passive=85_000)
    sysfs.cpu_policy(root, 0, 1000 * mhz, 1_800_000)
    sysfs.put(root, "sys/class/thermal/cooling_device0", type="cpufreq-cpu0", cur_state=cooling)


def _of(build, *flags, **sizes):
    return lambda bench, _: (build(bench.folder / "model.onnx", **sizes), *flags)


def _with_step(flag, name):
    def arrange(bench, _):
        return convolutions(bench.folder / "model.onnx"), flag, f"{steps_file(bench)}:{name}"

    return arrange


def _on_openvino(bench, _):
    toolchains.use(bench, "onnxruntime-openvino")
    return partitioned(bench.folder / "model.onnx"), "--backend", "onnxruntime:openvino"


def _beside(code, count):
    def arrange(bench, stack):
        stack.enter_context(hogs(code, count))
        return (convolutions(bench.folder / "model.onnx"),)

    return arrange


def _on_a_board(**state):
    def arrange(bench, _):
        replay_a_board(bench.sysroot, **state)
        return (convolutions(bench.folder / "model.onnx"),)

    return arrange


_CORES = len(cpus.allowed_cpus())
PLANTS = {
    "dominant-operator": Plant("model", _of(convolutions, layers=4, wide=15)),
    "tiny-nodes": Plant("model", _of(tiny_nodes)),
    "transposes": Plant("model", _of(transposes)),
    "partitions": Plant("runtime", _on_openvino),
    "too-many-threads": Plant("runtime", _of(convolutions, "--threads", str(8 * _CORES))),
    "optimisation-off": Plant(
        "runtime", lambda *_: ("mobilenetv2", "--option", "optimization=off")
    ),
    "fp16-on-a-cpu": Plant("runtime", lambda *_: ("mobilenetv2", "--precision", "fp16")),
    "slow-preprocessing": Plant("cpu_io", _with_step("--preprocess", "resize")),
    "waiting-for-input": Plant("cpu_io", _with_step("--preprocess", "camera")),
    "slow-postprocessing": Plant("cpu_io", _with_step("--postprocess", "suppress")),
    "huge-outputs": Plant("cpu_io", _of(huge_outputs)),
    "cpu-hog": Plant("system", _beside(_SPIN, max(1, _CORES // 2))),
    "hogs-in-bursts": Plant("system", _beside(_IN_BURSTS, _CORES)),
    "thermal-throttle": Plant("system", _on_a_board(celsius=91, mhz=900, cooling=3)),
    "low-clock": Plant("system", _on_a_board(celsius=45, mhz=600, cooling=0)),
    "healthy": Plant(None, lambda *_: ("mobilenetv2",)),
    "healthy-one-thread": Plant(None, _of(convolutions, "--threads", "1")),
    "healthy-cool-board": Plant(None, _on_a_board(celsius=50, mhz=1800, cooling=0)),
}
