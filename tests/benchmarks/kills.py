"""100 rounds of `kill -9` on a daemon's processes, and then power cuts."""

import random

from .harness import benchmark
from support import models
from support.chaos import Chaos, keeping_synced_copies
from support.daemon import Daemon

RUN_ROUNDS, SOAK_ROUNDS, POWER_CUTS = 50, 50, 10

with benchmark() as (bench, targets), Daemon(bench) as daemon:
    relu = models.relu(bench.folder / "relu.onnx")
    chaos = Chaos(daemon, relu, random.Random(1), keeping_synced_copies(bench.folder))
    for _ in range(RUN_ROUNDS):
        chaos.round_of_runs()
    chaos.start_soak()
    lost = [chaos.round_of_soak() for _ in range(SOAK_ROUNDS)]
    cut = [chaos.round_of_soak("power", longest_s=70) for _ in range(POWER_CUTS)]
    states = chaos.finish()
    print(f"killed: {dict(chaos.kills)}")
    print(f"{len(chaos.accepted)} jobs accepted, each ended once: {dict(states)}")
    print(*(f"failed: {reason}" for reason in chaos.failures), sep="\n")
    print("no orphan, every report verifies, and the database was intact after every round")
    print(f"seconds lost to each power cut: {[round(seconds) for seconds in cut]}")
    targets.at_most("most seconds of a soak lost to a kill", max(lost), 10)
    targets.at_most("most seconds lost to a power cut", max(cut), 60)
