"""What accelbench adds to a model that does almost nothing, in time, memory and report size."""

import random
import statistics
import subprocess
import sys
from pathlib import Path

from .harness import benchmark
from support import models
from support.runs import python_meter

ROUNDS = 15
KINDS = ("floor", "accelbench", "session.run", "loadgen")


def p50_ns(bench, kind, model):
    if kind == "accelbench":
        return (
            bench.run(model, "--min-seconds", "1").result["batches"][0]["latency_ms"]["p50"] * 1e6
        )
    command = [sys.executable, Path(__file__).with_name("bare_loops.py"), kind, model]
    return float(subprocess.check_output(command, cwd=bench.folder).split()[-1])


with benchmark() as (bench, targets):
    relu, order = models.relu(bench.folder / "relu.onnx"), random.Random(1)
    rounds = [
        {kind: p50_ns(bench, kind, relu) for kind in order.sample(KINDS, len(KINDS))}
        for _ in range(ROUNDS)
    ]
    # A shared host flips between two speeds, so the fastest rounds are compared as well.
    paired = {kind: statistics.median(one[kind] / one["floor"] for one in rounds) for kind in KINDS}
    best = {kind: min(one[kind] for one in rounds) for kind in KINDS}
    for kind in KINDS:
        print(
            f"{kind}: {best[kind] / 1000:.2f} us at best, {best[kind] / best['floor']:.2f} times "
            f"the floor's best; median of {ROUNDS} rounds' ratios {paired[kind]:.2f}"
        )
    targets.at_most("reported P50 / floor, best rounds", best["accelbench"] / best["floor"], 1.15)
    targets.at_most("reported P50 / floor, median ratio", paired["accelbench"], 1.15)

    short, long = (bench.run(relu, "--min-seconds", s).result["batches"][0] for s in ("0.2", "40"))
    for batch in (short, long):
        calls = sum(window["iterations"] for window in batch["windows"])
        stamps_mb = batch["evidence"]["timing"]["stamp_bytes"] / 2**20
        print(f"{calls:,} calls: {batch['rss_mb']:.1f} MB, and {stamps_mb:.1f} MB of stamps")
    targets.at_most("memory, long run / short run", long["rss_mb"] / short["rss_mb"], 1.05)

    meter = python_meter("5 + math.sin(t)", period_s=0.01)
    full = bench.start("run", "--models", relu, "--power-command", meter).finish(patience_s=600)
    size_mb = full.report_path.stat().st_size / 2**20
    targets.at_most("MB of a full report with a 100 Hz meter", size_mb, 2)
