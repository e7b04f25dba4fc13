"""Regenerate the official models' graphs, recipes, sample outputs and catalogue."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from accelbench.zoo.catalogue import Facts

from .compare import differing_files
from .generate import generate
from .specs import SPECS

SHIPPED = Path(__file__).resolve().parents[1]
NAMES = [spec.name for spec in SPECS]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m models.export", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="all of them if none is named")
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit 1 if the shipped files differ"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"unknown model {min(unknown)}; choose from {', '.join(NAMES)}")
    names = arguments.names or NAMES
    if not arguments.check:
        _export(names, SHIPPED)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        _export(names, Path(folder))
        differing = differing_files(Path(folder), SHIPPED, names)
    for name in differing:
        print(f"{SHIPPED / name} is not what the exporter writes.", file=sys.stderr)
    return 1 if differing else 0


def _export(names: Sequence[str], folder: Path) -> None:
    """The other models keep the entries that they have."""
    (folder / "data").mkdir(exist_ok=True)
    fresh = {spec.name: generate(spec, folder) for spec in SPECS if spec.name in names}
    kept = [] if fresh.keys() == set(NAMES) else _shipped_facts()
    entries = {facts.name: facts for facts in kept} | fresh
    catalogue = msgspec.json.encode([entries[name] for name in NAMES if name in entries])
    (folder / "catalogue.json").write_bytes(msgspec.json.format(catalogue, indent=2) + b"\n")


def _shipped_facts() -> list[Facts]:
    return msgspec.json.decode((SHIPPED / "catalogue.json").read_bytes(), type=list[Facts])


if __name__ == "__main__":
    sys.exit(main())
