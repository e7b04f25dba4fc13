"""Twenty clients watch a soak: how quickly is a status request answered, and what do they cost?

The model's P50 is taken as in `disturbance`: this process runs the same loop in the inference
process's place, in shuffled slices with the watchers running or paused. The soak that they watch is
of a paced one-Relu model, so that its laps and events go on meanwhile.
"""

import time
from pathlib import Path

import msgspec
import numpy as np

from .harness import benchmark
from .slices import change_in_p50
from support import models
from support.daemon import Daemon, free_port

WATCHERS, REQUESTS = 20, 2000


def watch(bench, daemon, *flags):
    job = bench("soak", *flags, "--detach").stdout.strip()
    watchers = [bench.start("watch", job, "--remote", "board") for _ in range(WATCHERS)]
    for watcher in watchers:
        watcher.wait_for("items/s")
    return job, watchers


with benchmark() as (bench, targets), Daemon(bench) as daemon:
    tcp, key = f"tcp://127.0.0.1:{free_port()}", bench("keygen").stdout.strip()
    daemon.start("--listen", tcp, "--allow", key)
    bench("pair", "board", *daemon.log()[0]["pairing"].split()[-2:])

    job, watchers = watch(bench, daemon, "--models", "mobilenetv2", "--duration", "10m")
    request, took_ms = msgspec.msgpack.encode({"type": "Status", "protocol": 1, "job": job}), []
    with daemon.socket() as link:
        for _ in range(REQUESTS):
            began = time.monotonic()
            link.send(request)
            link.recv()
            took_ms.append((time.monotonic() - began) * 1000)
            time.sleep(0.02)
    print(f"status, all cores loaded: P50 {np.median(took_ms):.2f} ms, worst {max(took_ms):.1f} ms")
    targets.at_most("P99 of a status request, ms", np.percentile(took_ms, 99), 50)
    bench("cancel", job)
    for watcher in watchers:
        watcher.finish(1)

    relu = models.relu(bench.folder / "relu.onnx")
    _, watchers = watch(
        bench, daemon, "--models", relu, "--rate", "1", "--threads", "1", "--duration", "10m"
    )
    model = Path(bench("fetch", "mobilenetv2").stdout.strip())
    change = change_in_p50(model, [watcher.process for watcher in watchers], "watched")
    targets.at_most("change in P50, %", abs(change), 2)
