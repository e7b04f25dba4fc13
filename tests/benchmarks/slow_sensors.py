"""Energy and its uncertainty on simulated sensors, beside a plain mean over a bare window."""

import statistics

from .harness import benchmark
from support.simulated import KINDS, outcome

SEEDS = range(1000, 1100)

with benchmark() as (_, targets):
    for name, kind in KINDS.items():
        runs = [outcome(kind, seed) for seed in SEEDS]
        given = [run for run in runs if run.error is not None]
        errors = [100 * abs(run.error) for run in given]
        bare = [100 * abs(run.bare_error) for run in runs]
        covered = sum(abs(run.error) <= run.uncertainty for run in given)
        stated = 100 * statistics.median(run.uncertainty for run in given)
        print(
            f"{name}: error {statistics.median(errors):.2f}% (worst {max(errors):.2f}%), "
            f"stated {stated:.1f}%, covered {covered}, null {len(runs) - len(given)}; "
            f"bare window {statistics.median(bare):.1f}% (worst {max(bare):.1f}%)"
        )
        targets.at_most("  worst error, %", max(errors), 2)
        targets.at_most("  runs not covered or null", len(runs) - covered, 10)
