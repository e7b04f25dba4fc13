"""Whether `bench diagnose` finds planted bottlenecks, and `--try` confirms what it proposes.

Name plants as arguments to run only those. It needs an otherwise quiet machine.
"""

import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .harness import Targets
from support.bottlenecks import PLANTS
from support.runs import Bench

PATIENCE_S = 900


def diagnosed(plant):
    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(Path(folder)) as bench,
        ExitStack() as stack,
    ):
        arguments = plant.arrange(bench, stack)
        began = time.monotonic()
        run = bench.start("diagnose", *arguments, "--json", *["--try"] * bool(plant.kind))
        code = run.process.wait(PATIENCE_S)
        assert code in (0, 1) and run.stdout, run.stderr
        found = json.loads(run.stdout)
        assert found["frame_ms"], run.stderr
        return found, time.monotonic() - began


def told(found):
    each = (
        f"{one['class']}/{one['kind']} {one['share_percent'] or 0:.0f}%"
        for one in found["findings"]
    )
    lines = [", ".join(each) or "no finding"]
    if outcome := (found["experiment"] or {}).get("outcome"):
        lines.append(
            f"{found['experiment']['action']} Held: {outcome['held']}. {outcome['detail']}"
        )
    return "\n    ".join(lines)


names = sys.argv[1:] or list(PLANTS)
if unknown := set(names) - set(PLANTS):
    sys.exit(f"There is no plant {min(unknown)}. Choose from: {', '.join(PLANTS)}.")
targets, missed, alarms, confirmed = Targets(), 0, 0, 0
for name in names:
    found, seconds = diagnosed(plant := PLANTS[name])
    classes = [one["class"] for one in found["findings"]]
    if plant.kind:
        is_right = classes[:1] == [plant.kind]
        missed += not is_right
        confirmed += is_right and bool((found["experiment"]["outcome"] or {}).get("held"))
    else:
        is_right = not {"runtime", "system"}.intersection(classes)
        alarms += not is_right
    others = found["resources"]["usage"]["other_cores"]
    print(f"{name}: {'right' if is_right else 'WRONG'}, in {seconds:.0f} s, {others} other cores")
    print(f"    {told(found)}", flush=True)
planted = sum(PLANTS[name].kind is not None for name in names)
targets.at_most(f"first findings of the wrong class, of {planted}", missed, planted // 12)
targets.at_most("healthy runs with a runtime or system finding", alarms, 0)
print(f"gains that --try confirmed: {confirmed}")
if len(names) == len(PLANTS):
    targets.at_most("confirmed gains short of three", max(0, 3 - confirmed), 0)
sys.exit(1 if targets.missed else 0)
