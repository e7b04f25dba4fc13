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


def cpu_seconds(process):
    """By the scheduler's own count, which is finer than a tick."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def benchmark():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        yield bench, targets
    sys.exit(1 if targets.missed else 0)
