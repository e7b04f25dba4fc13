"""Six full runs of mobilenetv2: their totals agree, or the runs say that they cannot.

Any arguments are passed on to `bench run`.
"""

import sys

from .harness import benchmark

with benchmark() as (bench, targets):
    totals, unflagged = [], []
    for _ in range(6):
        run = bench.start("run", "--models", "mobilenetv2", *sys.argv[1:]).finish(patience_s=900)
        totals.append(total := run.result["score"]["total"])
        if "noisy" not in run.warnings():
            unflagged.append(total)
        own = run.result["headline"]["relative_total"]
        print(
            f"total {total:.1f}, repeats {own['max'] / own['min'] - 1:.0%} apart:", *run.warnings()
        )
    print(f"all six: {max(totals) / min(totals) - 1:.1%} apart; {6 - len(unflagged)} said noisy")
    apart = max(unflagged) / min(unflagged) - 1 if unflagged else 0
    targets.at_most(f"% between the {len(unflagged)} that did not say so", apart * 100, 10)
