"""`--precision fp16` and `int8`, through the real converters."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx import TensorProto, helper, numpy_helper

from accelbench import config, paths, preparation
from accelbench.backends import conversions, interpreters, ort
from accelbench.config import Config, ModelSection
from accelbench.graph import census
from accelbench.measure import backend_tasks, scratch
from accelbench.measure.check import worst_deviation
from accelbench.narrowing import calibration, int8, narrow

from support import models, toolchains
from support.convnet import convnet, photos
from support.evidence import model_requests
from support.models import node, save, stored, tensor, weights
from support.own import ignore

INT8 = ("--precision", "int8", "--min-seconds", "0.05", "--no-power")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv(paths.HOME_VARIABLE, str(tmp_path / "home"))


@pytest.fixture
def net(tmp_path):
    return convnet(tmp_path / "net.onnx")


def prepare(path, precision=None, real=None, inputs=None):
    section = config.validate({"threads": 1, "inputs": inputs or {}}, ModelSection)
    (asked,) = model_requests([str(path)], Config(), None, section, real)
    asked = replace(asked, backend=replace(asked.backend, precision=precision))
    runtime = backend_tasks.identify(interpreters.settled(asked.backend, {}))
    return asked, preparation.prepare(asked, runtime, path.parent / "scratch", ignore)


def checked_items(prepared):
    return list(scratch.Scratch(prepared.scratch, prepared.model, 1).feeds())


def deviation(prepared, precision):
    right, copy = (ort.load_reference(Path(p), 1) for p in (prepared.path, prepared.artifact.path))
    items = checked_items(prepared)
    orders = [[index] for index in range(len(items))]
    return worst_deviation([*map(right, items)], [*map(copy, items)], orders, precision)


@pytest.mark.slow
def test_one_int8_copy_passes_on_both_runtimes(bench, net):
    toolchains.use(bench, "openvino")
    before = net.read_bytes()
    run = bench.run(net, *INT8, "--backend", "onnxruntime,openvino", "--strict", batches="2")
    first, second = results = run.report["results"]
    for result in results:
        assert result["batches"][0]["check"]["passed"]
        assert (result["backend"]["precision"], result["backend"].get("computed_in")) == (
            "int8",
            None,
        )
        assert result["disclosure"]["output_error"]["error"] > 1e-3  # It really was rounded.
    assert first["disclosure"]["operators_run"]["QLinearConv"] == 2
    assert second["disclosure"]["settings"]["products"] == "3 in int8"
    (made,), (reused,) = (result["disclosure"]["steps"] for result in results)
    assert (made["cached"], reused["cached"], reused["sha256"]) == (False, True, made["sha256"])
    assert made["source_sha256"] == first["model"]["sha256"]
    assert "int8 in 3 of 3" in made["note"]
    assert "calibrated on generated data" in run.stdout
    assert net.read_bytes() == before

    unfused = bench.run(net, *INT8, "--option", "optimization=off")
    assert "It ran in int8 computed in fp32" in unfused.stdout


@pytest.mark.slow
def test_a_copy_that_calibration_broke_fails_the_check(bench, net, tmp_path):
    """The items that set its ranges are far darker than those that are checked."""
    dark = photos(tmp_path / "dark.npz", 12, later_scale=0.01)
    run = bench.run(net, *INT8, "--inputs", dark, code=1)
    assert run.outcomes() == ["wrong_output"]
    (step,) = run.result["disclosure"]["steps"]
    assert "calibrated on 7 items of --inputs, other than those checked" in step["note"]

    _, good = prepare(net, "int8", photos(tmp_path / "good.npz", 40))
    assert good.artifact.steps[0].options != step["options"]
    assert not good.artifact.steps[0].cached
    assert deviation(good, "int8").passed


def test_fp16_keeps_the_types_of_inputs_and_outputs(tmp_path):
    """With weights in a file of their own, listed as inputs, and used inside a function."""
    body, opsets = [node("MatMul", ["a", "b"], ["c"])], [helper.make_opsetid("", 17)]
    layer = helper.make_function("local", "Layer", ["a", "b"], ["c"], body, opsets)
    path = save(
        tmp_path / "m.onnx",
        [node("Layer", ["x", "w"], ["h"], domain="local"), node("Max", ["h", "x"], ["y"])],
        [tensor("x", ["batch", 32]), tensor("w", [32, 32])],
        [tensor("y", ["batch", 32])],
        [weights("w", 32, 32)],
        functions=[layer],
        save_as_external_data=True,
    )
    _, prepared = prepare(path, "fp16")
    made = onnx.load(prepared.artifact.path)
    onnx.checker.check_model(made, full_check=True)
    ends = (*made.graph.input, *made.graph.output)
    assert [value.type.tensor_type.elem_type for value in ends] == [TensorProto.FLOAT] * 2
    assert [one.data_type for one in made.graph.initializer] == [TensorProto.FLOAT16]
    assert (prepared.precision, prepared.source_precision) == (census.precision(made), "fp32")
    assert prepared.artifact.steps[0].note == "fp16 in 1 of 2 nodes that compute"
    worst = deviation(prepared, "fp16")
    assert worst.passed and worst.error > 1e-4  # It really was rounded.


def test_tensorrt_gets_zero_points_of_0_and_float_biases_from_an_old_opset(tmp_path):
    asked, prepared = prepare(convnet(tmp_path / "old.onnx", opset=11))
    tensorrt = replace(prepared.runtime.backend, device="tensorrt")
    prepared = replace(prepared, runtime=replace(prepared.runtime, backend=tensorrt))
    shares = []
    prepared = narrow(prepared, asked, "int8", lambda doing, done: shares.append(done))
    graph = onnx.load(prepared.artifact.path).graph
    kept = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    zeros = [kept[one.input[2]] for one in graph.node if one.op_type == "DequantizeLinear"]
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert deviation(prepared, "int8").passed
    assert shares == sorted(shares) and 0 < shares[0] < shares[-1] < 1


def test_no_weight_can_overflow_a_sum_of_two_products_in_16_bits(net):
    graph = onnx.load(prepare(net, "int8")[1].artifact.path).graph
    kept = [numpy_helper.to_array(one) for one in graph.initializer if len(one.dims) > 1]
    assert [one.dtype for one in kept] == [np.int8] * 3
    assert 2 * 255 * max(np.abs(one.astype(int)).max() for one in kept) < 2**15


@pytest.mark.parametrize(
    ("operator", "precision", "words"),
    [
        ("Relu", "int8", "it has no convolution or matrix product"),
        ("Identity", "fp16", "none of its nodes can compute in fp16"),
    ],
)
def test_a_model_with_nothing_to_narrow_is_not_labelled_narrow(
    tmp_path, operator, precision, words
):
    path = models.rowwise(tmp_path / "m.onnx", [node(operator, ["x"], ["y"])])
    reason = prepare(path, precision)[1].reason
    assert reason.kind == "unsupported" and words in reason.detail
    assert list(conversions.folder().iterdir()) == []


def test_a_narrow_model_runs_as_it_is_or_not_at_all(tmp_path):
    ends = ([tensor(name, ["batch", 4], TensorProto.FLOAT16)] for name in "xy")
    nodes, half = [node("MatMul", ["x", "w"], ["y"])], [stored("w", np.eye(4), np.float16)]
    path = save(tmp_path / "half.onnx", nodes, *ends, half)
    assert prepare(path, "fp16")[1].artifact.steps == []
    assert "the model is fp16" in prepare(path, "int8")[1].reason.detail


def test_onnx_runtime_s_cpu_refuses_bf16(bench, relu):
    line = bench.refusal("run", "--models", relu, "--precision", "bf16")
    assert "onnxruntime:cpu cannot run in bf16. Choose from: fp32, fp16, int8." in line


@pytest.mark.parametrize(
    ("count", "used", "shared", "words"),
    [
        (None, 20, 0, "generated data, 20 items, other than those checked"),
        (1, 1, 1, "1 item of --inputs, which the check uses too: give 10 or more"),
        (9, 9, 5, "9 items of --inputs, which the check uses too"),
        (10, 5, 0, "5 items of --inputs, other than those checked"),
        (200, 100, 0, "100 items of --inputs, other than those checked"),
    ],
)
def test_calibration_avoids_the_checked_items_or_says_so(net, tmp_path, count, used, shared, words):
    asked, prepared = prepare(net, real=count and photos(tmp_path / "x.npz", count))
    items, note = calibration.gather(prepared, asked)
    drawn = {calibration.digest([item]) for item in items}
    checked = {calibration.digest([item]) for item in checked_items(prepared)}
    assert (len(items), len(drawn), len(drawn & checked)) == (used, used, shared)
    assert words in note


def test_values_that_the_config_fixes_are_not_called_other(relu):
    asked, prepared = prepare(relu, inputs={"x": {"values": [1.0]}})
    assert "which the check uses too" in calibration.gather(prepared, asked)[1]


def test_an_attention_mask_stays_in_floats_and_a_residual_does_not():
    def chosen(graph):
        return [one.op_type for one in int8.choose_nodes(graph)]

    attention = [
        node("MatMul", ["q", "k"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", "v"], ["y"]),
    ]
    assert chosen(helper.make_graph(attention, "g", [], [])) == ["MatMul", "MatMul"]
    residual = [node("Conv", ["x", "w"], ["a"]), node("Relu", ["a"], ["b"])]
    residual.append(node("Add", ["a", "b"], ["y"]))
    assert chosen(helper.make_graph(residual, "g", [], [])) == ["Conv", "Relu", "Add"]


@pytest.mark.slow
def test_a_copy_that_mostly_computes_in_floats_is_refused_by_strict(bench, tmp_path):
    toolchains.use(bench, "openvino")
    nodes = [
        node("MatMul", ["x", "u"], ["a"]),
        node("Einsum", ["a", "v"], ["b"], equation="nij,jk->nik"),
        node("Relu", ["b"], ["c"]),
        node("Einsum", ["c", "w"], ["y"], equation="nij,jk->nik"),
    ]
    ends = [tensor("x", ["batch", 8, 32])], [tensor("y", ["batch", 8, 32])]
    model = save(tmp_path / "m.onnx", nodes, *ends, [weights(name, 32, 32) for name in "uvw"])
    run = bench.run(model, *INT8, "--backend", "onnxruntime,openvino", "--strict", code=1)
    details = [result["batches"][0]["reason"]["detail"] for result in run.report["results"]]
    assert ["gave way to floats in 2 of 3" in detail for detail in details] == [True, True]


@pytest.mark.slow
def test_a_copy_that_keeps_an_input_is_not_the_one_that_folded_it(tmp_path):
    inputs = [tensor("x", ["batch", 4]), tensor("bias", [4])]
    add, outputs = node("Add", ["x", "bias"], ["y"]), [tensor("y", ["batch", 4])]
    model = save(tmp_path / "m.onnx", [add], inputs, outputs, [weights("bias", 4)])
    _, folded = prepare(model, "fp16")
    _, kept = prepare(model, "fp16", inputs={"bias": {"values": 2.0}})
    assert folded.artifact.sha256 != kept.artifact.sha256
