"""The batch axis, where it takes the graph to find it."""

import numpy as np
import pytest
from onnx import TensorProto

from accelbench.errors import InputError

from support.models import node, relu, stored, tensor, weights
from support.own import branch, build, checked, ints

GRU = node("GRU", ["t", "w", "r"], ["y"], hidden_size=2)
GATES = [weights("w", 1, 6, 4), weights("r", 1, 6, 2)]
CONV = node("Conv", ["t", "k"], ["y"])
KERNEL = weights("k", 2, 3, 1, 1)


def layout(trial):
    return [
        (entry.shape, entry.batch_axis) for entry in trial.model.inputs
    ], trial.model.fixed_batch


@pytest.mark.parametrize(
    ("order", "shape", "given", "expected"),
    [
        ([0, 1, 2], [None, None, 4], "9x1x4", ([([9, 1, 4], 1)], None)),
        ([1, 0, 2], [None, None, 4], "1x9x4", ([([1, 9, 4], 0)], None)),
        ([0, 1, 2], [None, 1, 4], "9x1x4", ([([9, 1, 4], None)], 1)),
        ([0, 1, 2], [9, 2, 4], "9x2x4", ([([9, 2, 4], None)], 2)),
    ],
)
def test_a_recurrent_layer_tells_time_from_the_batch(tmp_path, order, shape, given, expected):
    nodes = [node("Transpose", ["x"], ["t"], perm=order), GRU]
    path = build(tmp_path, nodes, [tensor("x", shape)], GATES)
    assert layout(checked(path, {"x": {"shape": given}})) == expected


def test_a_picture_that_the_graph_makes_a_batch_of_has_none(tmp_path):
    nodes = [
        node("Unsqueeze", ["x", "front"], ["one"]),
        node("Transpose", ["one"], ["t"], perm=[0, 3, 1, 2]),
        CONV,
    ]
    path = build(tmp_path, nodes, [tensor("x", [None, 8, 3])], [KERNEL, stored("front", [0])])
    with pytest.raises(InputError, match=r"--shape 'x=\?x8x3'"):
        checked(path)
    assert layout(checked(path, {"x": {"shape": "6x8x3"}})) == ([([6, 8, 3], None)], 1)


def test_boxes_beside_one_picture_are_no_batch(tmp_path):
    path = build(tmp_path, [CONV], [tensor("t", [1, 3, 4, 4]), tensor("b", ["N", 4])], [KERNEL])
    with pytest.raises(InputError, match="--shape b=Nx4"):
        checked(path)


@pytest.mark.parametrize(
    ("nodes", "constants", "batch"),
    [
        ([node("Resize", ["x", "", "", "n"], ["y"])], {"n": [1, 3, 8, 8]}, 1),
        ([node("Resize", ["x", "", "", "n"], ["y"])], {"n": [4, 3, 8, 8]}, 4),
        ([node("Cast", ["x"], ["h"], to=1), node("Gather", ["h", "n"], ["y"])], {"n": 0}, 1),
        ([node("Slice", ["x", "a", "b", "a"], ["y"])], {"a": [0], "b": [2]}, 2),
        ([node("Slice", ["x", "a", "b", "a"], ["y"])], {"a": [0], "b": [2**62]}, None),
        ([node("Gather", ["x", "n"], ["h"]), node("Sub", ["x", "h"], ["y"])], {"n": 0}, None),
        ([node("Gather", ["x", "n"], ["y"], axis=1)], {"n": 0}, None),
    ],
)
def test_a_graph_that_would_drop_rows_silently_runs_at_its_own_batch(
    tmp_path, nodes, constants, batch
):
    constants = [stored(name, values) for name, values in constants.items()]
    trial = checked(build(tmp_path, nodes, [tensor("x", ["batch", 3, 4, 4])], constants))
    assert trial.model.fixed_batch == batch
    assert len(trial.feeds[0]["x"]) == (batch or 3)


RESHAPE = node("Reshape", ["x", "c"], ["y"])


@pytest.mark.parametrize(
    ("operator", "shape", "constants", "fed"),
    [
        (RESHAPE, ["batch", 2, 4], [stored("c", [3, 8])], [3, 2, 4]),
        (RESHAPE, ["batch", 2, 4], [stored("c", [2, -1])], None),
        (node("Concat", ["c", "x"], ["y"], axis=1), ["batch", 5], [weights("c", 8, 1)], [8, 5]),
        (
            node("GRU", ["x", "w", "r", "", "", "c"], ["y"], hidden_size=2),
            [7, "batch", 4],
            [*GATES, weights("c", 1, 4, 2)],
            [7, 4, 4],
        ),
    ],
)
def test_a_model_traced_at_another_batch_runs_at_that_one(
    tmp_path, operator, shape, constants, fed
):
    trial = checked(build(tmp_path, [operator], [tensor("x", shape)], constants))
    assert trial.model.fixed_batch == (fed and fed[shape.index("batch")])
    assert list(trial.feeds[0]["x"].shape) == (fed or [3, *shape[1:]])


def test_several_items_of_a_wrong_shape_are_not_taken_for_a_batch(tmp_path):
    nodes = [RESHAPE, node("Flatten", ["y"], ["z"], axis=0)]
    path = build(tmp_path, nodes, [tensor("x", ["batch", "length"])], [stored("c", [2, 6])])
    with pytest.raises(Exception, match=r"Input shape:\{3,6\}"):
        checked(path, {"x": {"shape": "1x6"}})


@pytest.mark.parametrize("free", [None, -1, "-1", "None", "?", "dynamic", "p2o.DynamicDimension.0"])
def test_a_free_batch_is_swept_however_it_is_written(tmp_path, free):
    assert checked(relu(tmp_path / "m.onnx", free)).feeds[0]["x"].shape == (3, 16)


def test_placeholders_do_not_make_sizes_equal(tmp_path):
    path = build(tmp_path, [node("Relu", ["a=b,c:0"], ["y"])], [tensor("a=b,c:0", ["dynamic"] * 3)])
    assert layout(checked(path, {"a=b,c:0": {"shape": "1x5x7"}})) == ([([1, 5, 7], 0)], None)


def test_a_declared_zero_is_not_timed_as_an_empty_call(tmp_path):
    with pytest.raises(InputError, match="is 0x16, so there is no data"):
        checked(relu(tmp_path / "m.onnx", 0))


def test_a_size_given_for_a_plain_list_is_its_length(tmp_path):
    path = build(tmp_path, [node("Relu", ["x"], ["y"])], [tensor("x", [None])])
    assert layout(checked(path, {"x": {"shape": [800]}})) == ([([800], None)], 1)


@pytest.mark.parametrize(
    ("shape", "setting", "expected"),
    [
        ([1, "N", 3], {"batch_axis": 1}, ([([1, 1, 3], 1)], None)),
        (["N", 3], {"batch_axis": "none", "shape": [50, 3]}, ([([50, 3], None)], 1)),
        ([7, 2, 3], {"batch_axis": 1}, ([([7, 2, 3], None)], 2)),
        ([3, 8, 8], {"batch_axis": None}, ([([3, 8, 8], None)], 1)),
    ],
)
def test_the_config_has_the_last_word_on_the_batch_axis(tmp_path, shape, setting, expected):
    path = build(
        tmp_path, [node("Relu", ["x"], ["y"])], [tensor("x", shape)], (), [tensor("y", shape)]
    )
    assert layout(checked(path, {"x": setting})) == expected


@pytest.mark.parametrize("past", [0, 5])
def test_a_decoder_takes_any_past_and_its_switch_follows(tmp_path, past):
    sides = {
        "then_branch": branch([node("Concat", ["past", "x"], ["both"], axis=1)]),
        "else_branch": branch([node("Identity", ["x"], ["alone"])]),
    }
    inputs = [
        tensor("x", ["batch_size", 1, 4]),
        ints("attention_mask", ["batch_size", "past_sequence_length + 1"]),
        tensor("past", ["batch_size", "past_sequence_length", 4]),
        tensor("use_cache_branch", [1], TensorProto.BOOL),
    ]
    path = build(tmp_path, [node("If", ["use_cache_branch"], ["y"], **sides)], inputs)
    with pytest.raises(InputError, match=r"names: --shape past=1xpast_sequence_lengthx4$"):
        checked(path)
    trial = checked(path, {"past": {"shape": [1, past, 4]}})
    assert (
        trial.feeds[0]["attention_mask"].shape == trial.outputs[0]["y"].shape[:2] == (3, past + 1)
    )
    assert trial.seen("use_cache_branch") == {past > 0}


def test_real_items_are_cut_along_a_fixed_batch_that_is_not_first(tmp_path):
    path = build(tmp_path, [GRU], [tensor("t", [9, 2, 4])], GATES)
    data = np.random.default_rng(0).random((9, 4, 4), np.float32)
    np.savez(real := tmp_path / "real.npz", t=data)
    first, second, *_ = checked(path, real=real).feeds
    np.testing.assert_array_equal(np.concatenate([first["t"], second["t"]], 1), data)
