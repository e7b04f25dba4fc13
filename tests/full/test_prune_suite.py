"""The command in docs/prune.md brings the whole suite down to the operators listed there."""

import functools
import json
import re
import shutil
import sys
from pathlib import Path

import onnx
import pytest

from accelbench.zoo import catalogue

from support import official
from support.runs import Bench

PAGE = (Path(__file__).parents[2] / "docs" / "prune.md").read_text()
SECTION = PAGE.partition("## The suite's operators")[2].partition("\n## ")[0]
FLAGS = re.search(r"--batch 1\s+\\\s+--avoid \S+", SECTION)[0].replace("\\", "").split()
LISTED = set(re.findall(r"`(\w+)`", SECTION.partition("with no approximation:")[2]))
PATIENCE_S = 3600
GIGABYTE = 2**30
WRITE_THE_PEAK = """
import pathlib, resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(code)
"""


@pytest.fixture(scope="module")
def operators_after(tmp_path_factory):
    @functools.cache
    def prune(name):
        folder = tmp_path_factory.mktemp("pruned")
        try:
            with Bench(folder) as bench:
                return _prune(bench, catalogue.find(name))
        finally:
            shutil.rmtree(folder)

    return prune


def _prune(bench, entry):
    peak, saved = bench.folder / "peak", bench.folder / "out.onnx"
    timed = (sys.executable, "-c", WRITE_THE_PEAK, peak)
    run = bench.start("prune", entry.name, "-o", saved, *FLAGS, "--json", prefix=timed)
    done = json.loads(run.finish(0, PATIENCE_S).stdout)
    assert (done["source_sha256"], done["check"]["passed"]) == (entry.sha256, True)
    peak_bytes, used = int(peak.read_text()) * 1024, done["check"]["tolerance_used"]
    print(f"{entry.name}: {used:.2g} of the tolerance, {peak_bytes / 2**20:,.0f} MB at the peak")
    if entry.size_bytes < GIGABYTE:
        again = official.backend(entry, official.open_session(saved))
        assert official.tolerance_used(entry, again, 1, "fp32") < 1
    else:
        assert peak_bytes < 1.25 * entry.size_bytes
        assert (bench.folder / "out.onnx.data").stat().st_size < 1.01 * entry.size_bytes
    written = {node.op_type for node in onnx.load(saved, load_external_data=False).graph.node}
    assert written == set(done["operators"])
    return written


@pytest.mark.timeout(PATIENCE_S)
@pytest.mark.parametrize("name", [entry.name for entry in catalogue.entries()])
def test_a_model_keeps_its_answers_with_only_the_listed_operators(operators_after, name):
    assert operators_after(name) <= LISTED


@pytest.mark.timeout(PATIENCE_S)
def test_the_suite_needs_every_listed_operator_and_they_are_28_at_most(operators_after):
    needed = set().union(*(operators_after(entry.name) for entry in catalogue.entries()))
    assert needed == LISTED
    assert len(LISTED) <= 28
    assert f"to these {len(LISTED)}, " in SECTION
