import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.runs import Bench


class Targets:
    def __init__(self):
        self.missed = False

    def at_most(self, what, value, limit):
        self.missed |= value > limit
        print(f"{what}: {value:.3f} (target {limit:g}: {'MISSED' if value > limit else 'met'})")


@contextmanager
def benchmark():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        yield bench, targets
    sys.exit(1 if targets.missed else 0)
