"""How often a soak's verdict cries wolf, and the smallest faults that it finds. All simulated.

The thresholds were set on seeds below 30,000; an argument gives another first seed.
"""

import statistics
import sys
import time

from accelbench.soak.conclude import conclude_soak

from .harness import Targets
from support.soak_series import HOUR, Plant, Scene, simulate, varied

FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 30_000
HEALTHY, PLANTED = 100, 35
# Hours, models, and MB an hour.
LEAKS = ((1 / 6, 1, (40, 80)), (1, 1, (8, 16)), (72, 1, (0.1, 0.2)), (4, 2, (10, 20)))


def soaks(number, **changes):
    for seed in range(FIRST_SEED, FIRST_SEED + number):
        yield conclude_soak(simulate(seed, varied(seed, **changes)))


def detect(what, codes, **changes):
    """Prints how many were found, and how far from the planted moment."""
    found, errors = 0, []
    for soak in soaks(PLANTED, **changes):
        hits = [finding for finding in soak.findings if finding.code in codes]
        found += bool(hits)
        times = [hit.at_load_s for hit in hits if hit.at_load_s is not None]
        if times and not changes["plant"].drift:
            errors.append(100 * abs(min(times) / soak.load_s - changes["plant"].at))
    onset = f", onset off by {statistics.median(errors):.2f}% of the soak" if errors else ""
    print(f"{what}: found in {found} of {PLANTED}{onset}", flush=True)
    return PLANTED - found


targets = Targets()
healthy = list(soaks(HEALTHY))
targets.at_most(f"false alarms in {HEALTHY}", sum(bool(soak.findings) for soak in healthy), 5)
drifts = [model.drift_percent for soak in healthy for model in soak.models]
covered = sum(drift.low <= 0 <= drift.high for drift in drifts)
width = statistics.median(drift.high - drift.low for drift in drifts) / 2
print(f"healthy drift ranges that hold zero: {covered} of {len(drifts)}, typically ±{width:.1f}%")

heat = {"sensors": Scene().sensors}
missed = detect(
    "throttle of 5%, thermal sensors", {"throttled"}, plant=Plant(throttle=0.05), **heat
)
missed += detect("one wrong output", {"wrong_output"}, plant=Plant(wrong=True))
for size in (0.05, 0.1):
    clock = {"sensors": ("clock:policy0",), "rate_hz": None, "plant": Plant(throttle=size)}
    detect(f"throttle of {size:.0%}, clock only", {"throttled"}, **clock)
for size in (0.1, 0.15, 0.2):
    detect(f"slowdown of {size:.0%}, no sensor", {"slowdown"}, plant=Plant(slowdown=size))
for size in (0.1, 0.15, 0.2, 0.3):
    detect(f"drift of {size:.0%}", {"drift"}, plant=Plant(drift=size))
    detect("  or as a slowdown", {"drift", "slowdown"}, plant=Plant(drift=size))
for hours, models, rates in LEAKS:
    for rate in rates:
        scene = {"duration_s": hours * HOUR, "models": models}
        what = f"leak of {rate} MB an hour in {hours:.2g} h{', two models' * (models > 1)}"
        detect(what, {"leak"}, plant=Plant(leak_mb_per_hour=rate), **scene)
targets.at_most("throttles and wrong outputs missed", missed, 0)

month = simulate(FIRST_SEED, Scene(duration_s=720 * HOUR))
began = time.process_time()
conclude_soak(month)
targets.at_most("seconds to conclude 30 days", time.process_time() - began, 1)
sys.exit(1 if targets.missed else 0)
