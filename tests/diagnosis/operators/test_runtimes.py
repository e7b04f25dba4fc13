"""The profile, the counts, the roofs and the stages, on real runtimes."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from accelbench.backends import ort_profiler, registry
from accelbench.backends.base import CannotRunError
from accelbench.diagnosis.operators import analysis, counting, planned, profiling, stopwatch
from accelbench.measure.loaded import work_for

from support import models, sessions, toolchains
from support.convnet import convnet
from support.models import node, save, stored, tensor, weights
from support.operators import prepared, studied
from support.own import branch, ignore

CONVNET_MACS = 256 * 8 * 27 + 256 * 8 * 72 + 8 * 32


def looping(path, turns=50):
    ends = [tensor("turn", [], TensorProto.INT64), tensor("on", [], TensorProto.BOOL)]
    body = branch(
        [
            node("MatMul", ["old", "w"], ["mixed"], name="inner"),
            node("Tanh", ["mixed"], ["new"]),
            node("Identity", ["on"], ["still"]),  # OpenVINO refuses an input that is an output too.
        ],
        [*ends, tensor("old", None)],
        outputs=[tensor("still", [], TensorProto.BOOL), tensor("new", None)],
    )
    loop = node("Loop", ["turns", "", "x"], ["y"], body=body)
    return models.rowwise(path, [loop], [weights("w", 16, 16), stored("turns", turns, np.int64)])


def attention(path):
    nodes = [
        node("MatMul", ["x", "w"], ["q"], name="query"),
        node("Transpose", ["x"], ["k"], name="keys", perm=[0, 1, 3, 2]),
        node("MatMul", ["q", "k"], ["scores"], name="scores"),
        node("Softmax", ["scores"], ["soft"], name="soft"),
        node("MatMul", ["soft", "x"], ["y"], name="mix"),
    ]
    ends = ([tensor(name, ["batch", 4, 64, 32])] for name in "xy")
    return save(path, nodes, *ends, [weights("w", 32, 32)])


def profiled(model, monkeypatch, batch=1, **section):
    """With short laps and no roofs."""
    monkeypatch.setattr(profiling, "_LAP_NS", 1_000_000)
    ready = prepared(model, model.parent / "scratch", **section)
    graph = counting.count(model, planned.input_shapes(ready.model, batch))
    backend = registry.open_backend(ready.runtime.backend)
    profile = profiling.take(backend, work_for(ready, batch, ignore), len(graph.nodes), ignore)
    assert not list(model.parent.glob("scratch/profile*"))
    return analysis.analyse(graph, profile, None, 1.0, {"roofs": "none were asked for"})


def rows_macs(found):
    return sum(one.macs for one in found.types)


def test_executed_operators_hold_the_graphs_macs_and_their_packed_weights(tmp_path, monkeypatch):
    found = profiled(
        convnet(tmp_path / "m.onnx"), monkeypatch, 3, options={"optimization": "basic"}
    )
    assert found.macs == rows_macs(found) == 3 * CONVNET_MACS
    by_type = {one.operator: one for one in found.types}
    assert "BatchNormalization" not in by_type
    assert by_type["Gemm"].moved_bytes == 4 * (3 * 8 + 8 * 32 + 3 * 32)
    assert sum(one.share for one in found.slowest) <= 1 + 1e-9
    assert found.profiling.calls >= 3


def test_a_loops_body_counts_for_every_turn_and_the_loop_itself_not_again(tmp_path, monkeypatch):
    found = profiled(looping(tmp_path / "m.onnx"), monkeypatch)
    by_type = {one.operator: one for one in found.types}
    assert "Loop" not in by_type
    assert (by_type["MatMul"].count, by_type["MatMul"].macs, found.macs) == (50, 12_800, 12_800)


def test_an_operator_with_no_counting_rule_is_not_counted_as_none_at_all(tmp_path, monkeypatch):
    found = profiled(models.split_by_det(tmp_path / "m.onnx"), monkeypatch)
    (odd,) = (one for one in found.slowest if one.operator == "Det")
    assert (odd.macs, odd.estimate_ms, found.macs) == (None, None, None)
    assert "Det" in found.null_reasons["macs"]


def test_the_sessions_are_loaded_in_turn_where_both_do_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(profiling.Headroom, "available", lambda _: 0)
    assert rows_macs(profiled(attention(tmp_path / "m.onnx"), monkeypatch)) == 1_310_720


def test_with_no_profile_the_rows_are_the_nodes_that_depend_on_an_input(tmp_path):
    nodes = [node("MatMul", ["a", "a"], ["folded"]), node("MatMul", ["x", "folded"], ["y"])]
    model = models.rowwise(tmp_path / "m.onnx", nodes, [weights("a", 16, 16)])
    why = {"profiling": "it has none", "roofs": "nor these"}
    found = analysis.analyse(counting.count(model, {"x": [2, 16]}), None, None, 1.0, why)
    (row,) = found.slowest
    assert (row.macs, row.moved_bytes, row.time_ms) == (512, 4 * (32 + 256 + 32), None)
    assert (found.signs, found.null_reasons["profiling"]) == ([], "it has none")


def test_a_study_has_roofs_and_leaves_no_calibration_model_behind(tmp_path):
    found = studied(convnet(tmp_path / "m.onnx"), tmp_path / "scratch")
    sizes = [one.working_set_bytes for one in found.roofs.bandwidths]
    assert sizes == sorted(sizes) and sizes[0] < 2**20 and sizes[-1] > 2**25
    assert found.estimate_ms == pytest.approx(sum(one.estimate_ms for one in found.slowest))
    assert set(found.null_reasons) == {"vendor"}
    assert not list(tmp_path.glob("scratch/**/*.onnx"))


def events(provider, kernel_us=None):
    """Two calls of a node that takes 10 µs, and in the second 12."""
    for start, took in ((100, 10), (200, 12)):
        details = {"op_name": "Conv", "provider": provider, "node_index": "0"}
        yield {
            "cat": "Node",
            "name": "c_kernel_time",
            "ts": start + 1,
            "dur": took,
            "args": details,
        }
        if kernel_us:
            launched = {"parent_name": "c_kernel_time"}
            yield from [{"cat": "Kernel", "name": "k", "dur": kernel_us, "args": launched}] * 2
        yield {"cat": "Session", "name": "model_run", "ts": start, "dur": 50, "args": {}}


@pytest.mark.parametrize(
    ("provider", "kernel_us", "times_ns"),
    [("CPU", None, [12_000]), ("CUDA", None, None), ("CUDA", 400, [800_000])],
)
def test_the_launch_of_a_gpus_kernel_is_not_taken_for_its_time(provider, kernel_us, times_ns):
    provider += "ExecutionProvider"
    profile = json.dumps(list(events(provider, kernel_us))).encode()
    assert ort_profiler.parse(profile, [1], provider)[0].times_ns == times_ns
    with pytest.raises(CannotRunError, match="more events"):
        ort_profiler.parse(profile, [1, 2], provider)


def test_a_wait_for_a_core_is_taken_off_only_a_long_call(monkeypatch):
    now, waited = [0], [0]

    def call():
        now[0], waited[0] = now[0] + 5_000_000, waited[0] + 3_000_000

    monkeypatch.setattr(stopwatch.time, "monotonic_ns", lambda: now[0])
    monkeypatch.setattr(stopwatch, "read_optional", lambda _: f"1 {waited[0]} 1")
    timed = [stopwatch.time_calls(call, 1, typical_ns)[0] for typical_ns in (2e6, 1e3, None)]
    assert timed == [2_000_000, 5_000_000, 5_000_000]


def test_stages_on_the_cpu_lie_outside_the_call_and_give_its_outputs(relu):
    session, feed = sessions.load(relu), {"x": np.full((2, 16), -1, np.float32)}
    session.bind(feed)()
    stages = session.stages()
    feed["x"][...] = 3
    stages.prepare(), stages.run()
    assert (stages.read_back()["y"] == 3).all() and not stages.in_call


def test_stages_through_a_binding_bring_the_outputs_back_last(relu):
    session, feed = sessions.load(relu), {"x": np.full((2, 16), 2, np.float32)}
    session._bindable = False  # As for a GPU, for which the CPU stands in.
    session.bind(feed)()
    assert session.stages().run is None
    stages = session.stages_on("cpu", 0)
    feed["x"][...] = 3
    stages.prepare(), stages.run()
    assert (session.outputs()["y"] == 2).all()
    stages.read_back()
    assert (session.outputs()["y"] == 3).all() and stages.in_call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "macs"), [(convnet, CONVNET_MACS), (attention, 1_310_720), (looping, 12_800)]
)
def test_openvinos_layers_hold_the_graphs_macs(tmp_path, build, macs):
    python = toolchains.python("openvino")
    found = studied(build(tmp_path / "m.onnx"), tmp_path / "s", 2, python, backend="openvino")
    assert found.macs == rows_macs(found) == 2 * macs
    assert found.roofs and found.profiling


@pytest.mark.slow
@pytest.mark.parametrize("are_named", [True, False])
def test_a_real_providers_partitions_show_with_what_splits_them(tmp_path, are_named):
    python, model = (
        toolchains.python("onnxruntime-openvino"),
        models.split_by_det(tmp_path / "m.onnx"),
    )
    if are_named:
        named = onnx.load(model)
        for one in named.graph.node:
            one.name = one.name or f"a {one.op_type}"
        onnx.save(named, model)
    found = studied(model, tmp_path / "s", 1, python, backend="onnxruntime:openvino")
    assert [one.name for one in found.slowest if one.fell_back] == ["odd one"]
    partitions = {one.macs for one in found.slowest if not one.fell_back}
    assert partitions == ({9 * 8 * 27, 32} if are_named else {None})
    assert found.macs is None and "Det" in found.null_reasons["macs"]
    assert {one.kind: one.count for one in found.signs}["partitioned_graph"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_roofs_are_of_the_models_precision(tmp_path, precision):
    found = studied(convnet(tmp_path / "m.onnx"), tmp_path / "s", precision=precision)
    assert (found.roofs.precision, found.macs) == (precision, CONVNET_MACS)
    assert all(one.macs is not None for one in found.slowest)
