"""Time a model without accelbench, in a process of its own: `bare_loops.py KIND MODEL`."""

import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

SECONDS = 1
CALLS_PER_READING = 200


def floor(session, feed):
    """The fastest that Python can do: bound buffers, the private call, no clock between calls."""
    binding = session.io_binding()
    binding.bind_cpu_input("x", feed["x"])
    output = onnxruntime.OrtValue.ortvalue_from_numpy(np.empty_like(feed["x"]))
    binding.bind_ortvalue_output("y", output)
    run, inner, options = (
        session._sess.run_with_iobinding,
        binding._iobinding,
        onnxruntime.RunOptions(),
    )
    means, calls = [], [None] * CALLS_PER_READING
    deadline = time.monotonic_ns() + SECONDS * 10**9
    while (began := time.monotonic_ns()) < deadline:
        for _ in calls:
            run(inner, options)
        means.append((time.monotonic_ns() - began) / CALLS_PER_READING)
    return statistics.median(means)


def session_run(session, feed):
    latencies = []
    deadline = time.monotonic_ns() + SECONDS * 10**9
    while (began := time.monotonic_ns()) < deadline:
        session.run(None, feed)
        latencies.append(time.monotonic_ns() - began)
    return statistics.median(latencies)


def loadgen(session, feed):
    import mlperf_loadgen as mlperf

    def issue(queries):
        session.run(None, feed)
        mlperf.QuerySamplesComplete([mlperf.QuerySampleResponse(queries[0].id, 0, 0)])

    settings = mlperf.TestSettings()
    settings.scenario = mlperf.TestScenario.SingleStream
    settings.mode = mlperf.TestMode.PerformanceOnly
    settings.min_duration_ms = SECONDS * 1000
    settings.single_stream_expected_latency_ns = 10_000
    logging = mlperf.LogSettings()
    logging.enable_trace = False
    system = mlperf.ConstructSUT(issue, lambda: None)
    samples = mlperf.ConstructQSL(1, 1, lambda _: None, lambda _: None)
    mlperf.StartTestWithLogSettings(system, samples, settings, logging)
    mlperf.DestroyQSL(samples)
    mlperf.DestroySUT(system)
    summary = Path("mlperf_log_summary.txt").read_text()
    return int(re.search(r"50\.00 percentile latency \(ns\)\s*: (\d+)", summary)[1])


if __name__ == "__main__":
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    loaded = onnxruntime.InferenceSession(sys.argv[2], settings, providers=["CPUExecutionProvider"])
    kind = {"floor": floor, "session.run": session_run, "loadgen": loadgen}[sys.argv[1]]
    print(kind(loaded, {"x": np.ones((1, 16), np.float32)}))
