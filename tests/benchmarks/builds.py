"""The time and memory that assembling each official model takes. It needs the Hugging Face Hub."""

import time

from .harness import benchmark
from support import official

with benchmark() as (bench, targets):
    bench.env["HF_HOME"] = str(bench.folder / "hub")
    peaks_mb = []
    for variant in official.VARIANTS:
        began = time.monotonic()
        # GNU time's own memory is small. This process's would count as its child's until exec.
        prefix = ("/usr/bin/time", "--format", "%M", "--output", bench.folder / "peak")
        run = bench.start("fetch", variant.name, "--weights", variant.weights, prefix=prefix)
        run.finish(patience_s=900)
        peaks_mb.append(int((bench.folder / "peak").read_text()) / 1024)
        print(f"{variant.label}: {time.monotonic() - began:.1f} s, {peaks_mb[-1]:.0f} MB")
        bench("cache", "--clear")
    targets.at_most("the highest peak, MB", max(peaks_mb), 150)
