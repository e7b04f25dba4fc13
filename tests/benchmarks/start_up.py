"""How soon `bench` answers, and how soon it starts to measure."""

import shutil
import statistics
import subprocess
import sys
import time

from .harness import benchmark
from support import models
from support.runs import BENCH


def seconds(*command):
    began = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def until_first_window(bench, model):
    shutil.rmtree(bench.folder / "home", ignore_errors=True)
    began_ns = time.monotonic_ns()
    run = bench("run", "--models", model, "--batches", "1", "--repeats", "0")
    return (run.result["batches"][0]["windows"][0]["start_ns"] - began_ns) / 1e9


with benchmark() as (bench, targets):
    del bench.env["PYTHONPATH"]
    pairs = [(seconds(BENCH, "--help"), seconds(sys.executable, "-c", "pass")) for _ in range(40)]
    print(
        "--help {:.3f} s, python -c pass {:.3f} s".format(
            *map(statistics.median, zip(*pairs, strict=True))
        )
    )
    targets.at_most(
        "--help / python -c pass", statistics.median(ours / bare for ours, bare in pairs), 10
    )
    for name, model in (
        ("one Relu", models.relu(bench.folder / "relu.onnx")),
        ("mobilenetv2",) * 2,
    ):
        waits = [until_first_window(bench, model) for _ in range(9)]
        print(f"{name}, empty cache: {min(waits):.2f} to {max(waits):.2f} s")
        targets.at_most(f"seconds to the first window of {name}", statistics.median(waits), 3)
