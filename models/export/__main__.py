"""Regenerate the official models' graphs, recipes, sample outputs and catalogue."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from .compare import differing_files
from .generate import generate

SHIPPED = Path(__file__).resolve().parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m models.export", description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit 1 if the shipped files differ"
    )
    if not parser.parse_args().check:
        generate(SHIPPED)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        differing = differing_files(Path(folder), SHIPPED)
    for name in differing:
        print(f"{SHIPPED / name} is not what the exporter writes.", file=sys.stderr)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
