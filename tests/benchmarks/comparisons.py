"""How often `bench compare` is right, beside two plain runs of the same cases.

Usage: python -m benchmarks.comparisons THREADS [SAME_CASES SLOWER_CASES]
"""

import json
import os
import random
import statistics
import sys
import time
from collections import Counter

from .harness import benchmark
from support.layers import layers

PLAIN = ("--batches", "1", "--repeats", "0")


def compared(bench, baseline, candidate, threads):
    began = time.monotonic()
    run = bench.start("compare", baseline, candidate, "--threads", threads, "--json")
    run.process.wait()
    return json.loads(run.stdout), time.monotonic() - began


def back_to_back(bench, baseline, candidate, threads):
    first, second = (
        bench("run", "--models", model, "--threads", threads, *PLAIN).result["batches"][0]
        for model in (baseline, candidate)
    )
    return 100 * (second["latency_ms"]["p50"] / first["latency_ms"]["p50"] - 1)


def main(threads, same=40, slower=20):
    with benchmark() as (bench, targets):
        model = {count: layers(bench.folder / f"{count}.onnx", count) for count in (33, 34)}
        cases = [33] * same + [34] * slower
        random.Random(1).shuffle(cases)
        verdicts, plain, changes = ({33: [], 34: []} for _ in range(3))
        seconds = []
        for count in cases:
            found, took_s = compared(bench, model[33], model[count], threads)
            change = back_to_back(bench, model[33], model[count], threads)
            verdicts[count].append(found["verdict"])
            changes[count].append(found["change_percent"])
            plain[count].append(change)
            seconds.append(took_s)
            low, high = found["interval_percent"]
            print(
                f"{count} layers against 33: {found['verdict']}, {found['change_percent']:+.2f}% "
                f"({low:+.2f} to {high:+.2f}) of {found['baseline']['p50_ms']:.2f} ms, "
                f"{found['pairs']} pairs, {took_s:.0f} s; back to back {change:+.1f}%; "
                f"load {os.getloadavg()[0]:.1f}",
                flush=True,
            )
        for count, own in plain.items():
            by_threshold = [
                "slower" if one > 1 else "faster" if one < -1 else "same" for one in own
            ]
            for way, judged, values in (
                ("compare", verdicts[count], changes[count]),
                ("back to back", by_threshold, own),
            ):
                span = f"{min(values):+.1f}% to {max(values):+.1f}%"
                print(f"{count} layers, {way}: {dict(Counter(judged))}, {span}")
        print(f"Median time: {statistics.median(seconds):.0f} s")
        false = sum(verdict in ("slower", "faster") for verdict in verdicts[33])
        targets.at_most("Identical models called slower or faster", false / same, 2 / 40)
        missed = slower - verdicts[34].count("slower")
        targets.at_most("3% slowdowns missed", missed / slower, 2 / 20)
        targets.at_most("The longest comparison, in seconds", max(seconds), 60)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
