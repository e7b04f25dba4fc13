"""The readers of D-Robotics' outputs, on what its real compiler writes."""

import json
import subprocess

import pytest

from accelbench.diagnosis.operators import vendor_files

from support import toolchains
from support.models import node, save, tensor, weights

pytestmark = pytest.mark.timeout(1800)


def test_the_compilers_log_and_its_subgraphs_files_agree(bench):
    nodes = [
        node("Conv", ["x", "a"], ["features"], pads=[1] * 4),
        node("Softmax", ["features"], ["soft"], name="soft", axis=1),
        node("Conv", ["soft", "b"], ["y"], pads=[1] * 4),
    ]
    ends = [tensor("x", ["n", 3, 32, 32])], [tensor("y", ["n", 16, 32, 32])]
    stored = [weights("a", 16, 3, 3, 3), weights("b", 16, 16, 3, 3)]
    model = save(bench.folder / "net.onnx", nodes, *ends, stored, opset=11)
    kit = json.loads(bench("convert", model, "--to=rdk", "--batches=2", "--carry", "--json").stdout)
    there = {"PATH": f"{toolchains.built('hb_mapper') / 'bin'}:/usr/bin:/bin", "HOME": bench.folder}
    subprocess.run(["sh", kit["script"]], cwd=bench.folder, env=there, check=True)
    (whole,) = vendor_files.read_all(list(bench.folder.rglob("hb_mapper_makertbin.log")))
    parts = vendor_files.read_all(sorted(bench.folder.rglob("*_subgraph_?.json")))
    assert (whole.batch, whole.shapes) == (2, [[2, 3, 32, 32]])
    assert whole.cpu_operators == {"soft (Softmax)": None}
    assert len(parts) == 2 and whole.subgraphs == parts[0].subgraphs | parts[1].subgraphs
    assert whole.moved_bytes == sum(one.moved_bytes for one in parts)
