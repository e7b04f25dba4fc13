"""What is put in each input, shown to be valid by running the model."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from accelbench.analysis.advice import advise
from accelbench.errors import InputError
from accelbench.graph.signature import SETS_THE_WORK
from accelbench.measure.conclude import conclude

from support.evidence import official_draft
from support.models import node, stored, tensor, weights
from support.own import branch, build, checked, ints

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
MS, ML = {"domain": "com.microsoft"}, {"domain": "ai.onnx.ml"}
TABLE = weights("table", 7, 4)
IDS = ints("ids", ["batch", 60])
X = tensor("x", ["batch", 6, 4])


def look_up(name="rows", table="table"):
    return node("Gather", [table, name], ["y"])


def number(name, value, dtype=np.int64):
    return stored(name, value, dtype)


@pytest.mark.parametrize(
    ("nodes", "constants", "valid"),
    [
        ([node("Cast", ["ids"], ["rows"], to=TensorProto.INT32)], [], range(7)),
        ([node("Add", ["k", "ids"], ["rows"])], [number("k", 2)], range(5)),
        ([node("Add", ["ids", "k"], ["rows"])], [number("k", [0, 3] * 30)], range(4)),
        ([node("Sub", ["ids", "k"], ["rows"])], [number("k", 100)], range(100, 107)),
        ([node("Sub", ["k", "ids"], ["rows"])], [number("k", 9)], range(3, 10)),
        ([node("Mul", ["ids", "k"], ["rows"])], [number("k", 3)], range(3)),
        ([node("Div", ["ids", "k"], ["rows"])], [number("k", 2)], range(13)),
        ([node("Mod", ["ids", "k"], ["rows"])], [number("k", 5)], range(5)),
        ([node("Add", ["ids", "ids"], ["rows"])], [], range(1)),
        ([node("Concat", ["ids", "ids"], ["rows"], axis=1)], [], range(7)),
        (
            [node("Transpose", ["ids"], ["t"]), node("Clip", ["t", "k"], ["rows"])],
            [number("k", 0)],
            range(7),
        ),
        (
            [node("Range", ["zero", "n", "one"], ["r"]), node("Add", ["ids", "r"], ["rows"])],
            [number("zero", 3), number("n", 4), number("one", 1)],
            range(4),
        ),
    ],
)
def test_ids_reach_every_row_and_no_further_through_arithmetic(tmp_path, nodes, constants, valid):
    trial = checked(build(tmp_path, [*nodes, look_up()], [IDS], [TABLE, *constants]))
    assert trial.seen("ids") == set(valid)


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ([node("Constant", [], ["t"], value=weights("w", 7, 400))], []),
        (
            [node("DequantizeLinear", ["q", "s"], ["t"])],
            [stored("q", np.arange(28).reshape(7, 4), np.int8), number("s", 0.1, np.float32)],
        ),
        ([node("Transpose", ["w"], ["t"])], [weights("w", 4, 7)]),
        ([node("Concat", ["w", "v"], ["t"], axis=0)], [weights("w", 3, 4), weights("v", 4, 4)]),
    ],
)
def test_a_table_is_found_however_it_is_stored(tmp_path, nodes, constants):
    trial = checked(build(tmp_path, [*nodes, look_up("ids", "t")], [IDS], constants))
    assert trial.seen("ids") == set(range(7))
    assert trial.said["ids"] == "indices into a table of 7 rows"


def test_branches_that_reuse_a_name_each_keep_their_own_table(tmp_path):
    sides = {
        "then_branch": branch([look_up("ids", "t")], initializers=[weights("t", 3, 4)]),
        "else_branch": branch([look_up("ids", "t")], initializers=[weights("t", 9, 4)]),
    }
    inputs = [IDS, tensor("which", [], BOOL)]
    trial = checked(build(tmp_path, [node("If", ["which"], ["out"], **sides)], inputs))
    assert trial.seen("ids") == {0, 1, 2}
    assert trial.said["which"] == f"assumed to be true, as the choice of a branch; {SETS_THE_WORK}"


def test_ids_are_followed_into_a_function_and_a_scan(tmp_path):
    body = branch([look_up("column")], [ints("column", None)])
    scan = node("Scan", ["in"], ["out"], body=body, num_scan_inputs=1, scan_input_axes=[1])
    opsets = [helper.make_opsetid("", 17)]
    function = helper.make_function("own", "Embed", ["in", "table"], ["out"], [scan], opsets)
    call = node("Embed", ["ids", "table"], ["z"], domain="own")
    trial = checked(build(tmp_path, [call], [IDS], [TABLE], functions=[function]))
    assert trial.seen("ids") == set(range(7))
    assert trial.prepared.operators == {"Gather": 1, "Scan": 1}


def test_nodes_out_of_order_are_still_followed(tmp_path):
    nodes = [look_up(), node("Identity", ["ids"], ["rows"])]
    path = build(tmp_path, nodes, [IDS], [TABLE], [tensor("y", None)])
    assert checked(path).seen("ids") == set(range(7))


def test_a_fused_embedding_gives_each_input_its_table(tmp_path):
    operands = ["ids", "kinds", "table", "places", "segments", "gain", "gain", "keep"]
    tables = [TABLE, weights("places", 60, 4), weights("segments", 2, 4), weights("gain", 4)]
    inputs = [tensor(one, ["batch", 60], TensorProto.INT32) for one in ("ids", "kinds", "keep")]
    fused = node("EmbedLayerNormalization", operands, ["y", "n"], **MS)
    trial = checked(build(tmp_path, [fused], inputs, tables))
    assert [trial.seen(one.name) for one in inputs] == [set(range(7)), {0, 1}, {1}]


@pytest.mark.parametrize(
    ("nodes", "shape", "constants", "valid"),
    [
        ([node("GatherElements", ["h", "i"], ["y"], axis=1)], ["batch", 30, 4], [], range(6)),
        ([node("GatherND", ["h", "i"], ["y"], batch_dims=1)], ["batch", 30, 2], [], range(4)),
        ([node("SoftmaxCrossEntropyLoss", ["t", "i"], ["y"])], ["batch", 6], [], range(4)),
        (
            [node("OneHot", ["i", "depth", "levels"], ["y"])],
            ["batch", 30],
            [number("depth", 5), number("levels", [0, 1], np.float32)],
            range(5),
        ),
        (
            [node("Equal", ["i", "all"], ["y"])],
            ["batch", 30, 1],
            [number("all", range(9))],
            range(9),
        ),
        ([node("Div", ["n", "i"], ["y"])], ["batch", 30], [number("n", 60)], (1, 2)),
        (
            [node("OneHotEncoder", ["i"], ["y"], cats_int64s=[20, 31], zeros=0, **ML)],
            ["batch", 30],
            [],
            (20, 31),
        ),
    ],
)
def test_other_integers_stay_within_what_they_feed(tmp_path, nodes, shape, constants, valid):
    nodes = [node("Relu", ["x"], ["h"]), node("Transpose", ["h"], ["t"], perm=[0, 2, 1]), *nodes]
    assert checked(build(tmp_path, nodes, [X, ints("i", shape)], constants)).seen("i") == set(valid)


def test_positions_count_up(tmp_path):
    path = build(tmp_path, [look_up("position_ids")], [ints("position_ids", ["b", 5])], [TABLE])
    assert checked(path).feeds[0]["position_ids"].tolist() == [[0, 1, 2, 3, 4]] * 3


def test_a_recurrent_layer_runs_its_whole_sequence(tmp_path):
    gru = node("GRU", ["x", "w", "r", "", "n"], ["y"], hidden_size=2)
    inputs = [tensor("x", [9, None, 4]), tensor("n", [None], TensorProto.INT32)]
    trial = checked(build(tmp_path, [gru], inputs, [weights("w", 1, 6, 4), weights("r", 1, 6, 2)]))
    assert trial.seen("n") == {9}
    assert [entry.batch_axis for entry in trial.model.inputs] == [1, 0]


def test_a_length_that_makes_a_mask_keeps_everything(tmp_path):
    nodes = [node("Less", ["steps", "n"], ["keep"]), node("Where", ["keep", "x", "zero"], ["y"])]
    constants = [number("steps", range(4)), number("zero", 0, np.float32)]
    assert checked(build(tmp_path, nodes, [X, ints("n", ["batch", 1, 1])], constants)).seen(
        "n"
    ) == {4}


def test_an_input_named_as_a_length_takes_the_size_that_was_given(tmp_path):
    nodes = [node("Cast", ["audio_len"], ["n"], to=FLOAT), node("Div", ["audio", "n"], ["y"])]
    inputs = [tensor("audio", ["batch", 80, "time"]), ints("audio_len", ["batch", 1, 1])]
    trial = checked(build(tmp_path, nodes, inputs), {"audio": {"shape": "1x80x30"}})
    assert trial.seen("audio_len") == {30}


def test_fused_attention_sees_the_past_and_the_present(tmp_path):
    operands = ["q", "q", "q", "past", "past", "seqlens_k", "total"]
    fused = node(
        "GroupQueryAttention", operands, ["y", "k", "v"], num_heads=1, kv_num_heads=1, **MS
    )
    inputs = [
        *(tensor("q", ["batch", 1, 8]), tensor("past", ["batch", 1, 5, 8])),
        *(
            tensor("seqlens_k", ["batch"], TensorProto.INT32),
            tensor("total", [], TensorProto.INT32),
        ),
    ]
    trial = checked(build(tmp_path, [fused], inputs))
    assert (trial.seen("seqlens_k"), trial.seen("total")) == ({5}, {6})


def test_settings_beside_the_data_are_neutral_or_what_picks_the_branch(tmp_path):
    sides = {
        f"{one}_branch": branch([node("Div", ["x", "speed"], ["y"])]) for one in ("then", "else")
    }
    nodes = [node("Equal", ["mode", "k"], ["is"]), node("If", ["is"], ["out"], **sides)]
    inputs = [X, tensor("speed", [1]), ints("mode", []), ints("sr", []), tensor("threshold", [])]
    trial = checked(build(tmp_path, nodes, inputs, [number("k", 7)]))
    assert [trial.seen(one.name) for one in inputs[1:]] == [{1}, {7}, {16_000}, {0.5}]


LOOP_BODY = branch(
    [node("Identity", ["go"], ["on"]), node("Tanh", ["before"], ["after"])],
    [ints("turn", []), tensor("go", [], BOOL), tensor("before", None)],
    outputs=[tensor("on", [], BOOL), tensor("after", None)],
)
AXIS = number("axis", [1])


@pytest.mark.parametrize(
    ("operator", "given", "constants", "assumed", "shape"),
    [
        (node("TopK", ["x", "n"], ["y", "at"]), ints("n", [1]), [], "4", (3, 6, 4)),
        (node("Loop", ["n", "", "x"], ["y"], body=LOOP_BODY), ints("n", []), [], "1", (3, 6, 4)),
        (node("Split", ["x", "n"], ["y", "z"], axis=1), ints("n", [2]), [], "[3, 3]", (3, 3, 4)),
        (node("Tile", ["x", "n"], ["y"]), ints("n", [3]), [], "1", (3, 6, 4)),
        (node("Reshape", ["x", "n"], ["y"]), ints("n", [2]), [], "[-1, 24]", (3, 24)),
        (node("Reshape", ["x", "n"], ["y"]), ints("n", [4]), [], "[-1, 6, 4, 1]", (3, 6, 4, 1)),
        (node("Resize", ["x", "", "n"], ["y"]), tensor("n", [3]), [], "1", (3, 6, 4)),
        (
            node("Slice", ["x", "axis", "n", "axis"], ["y"]),
            ints("n", [1]),
            [AXIS],
            "6",
            (3, 5, 4),
        ),
        (
            node("Slice", ["x", "n", "end", "axis"], ["y"]),
            ints("n", [1]),
            [AXIS, number("end", [6])],
            "0",
            (3, 6, 4),
        ),
    ],
)
def test_what_sets_the_work_is_stated(tmp_path, operator, given, constants, assumed, shape):
    trial = checked(build(tmp_path, [operator], [X, given], constants))
    assert trial.said["n"].startswith(f"assumed to be {assumed}, as ")
    assert trial.said["n"].endswith(SETS_THE_WORK) and SETS_THE_WORK not in trial.said["x"]
    assert trial.outputs[0]["y"].shape == shape


@pytest.mark.parametrize(("settings", "is_assumed"), [({}, True), ({"n": {"values": 9}}, False)])
def test_a_result_warns_of_work_that_was_assumed(tmp_path, settings, is_assumed):
    loop = node("Loop", ["n", "", "x"], ["y"], body=LOOP_BODY)
    trial = checked(build(tmp_path, [loop], [X, ints("n", [])]), settings)
    warnings = advise(conclude(official_draft(model=trial.model, reference=None)))
    said = [advice.message for advice in warnings if advice.code == "assumed_work"]
    assert len(said) == is_assumed
    assert all(one.endswith(": n (assumed to be 1, as a Loop's trip count).") for one in said)


@pytest.mark.parametrize(
    ("operator", "given", "result"),
    [
        (node("Reshape", ["x", "n"], ["y"]), ints("n", [3]), [2, 12]),
        (node("Resize", ["x", "", "n"], ["y"]), tensor("n", [3]), [6, 12]),
    ],
)
def test_a_shape_is_taken_from_the_declared_result(tmp_path, operator, given, result):
    path = build(tmp_path, [operator], [X, given], outputs=[tensor("y", ["batch", *result])])
    assert checked(path).outputs[0]["y"].shape == (3, *result)


def test_a_size_with_nothing_to_go_by_is_refused_until_it_is_set(tmp_path):
    path = build(tmp_path, [node("Expand", ["x", "n"], ["y"])], [X, ints("n", [4])])
    with pytest.raises(InputError, match=r'shape that Expand.*"inputs": \{"n": \{"values"'):
        checked(path)
    trial = checked(path, {"n": {"values": [5, 1, 1, 1]}})
    assert trial.outputs[0]["y"].shape == (5, 3, 6, 4)
    assert trial.said["n"] == "[5, 1, 1, 1], from the config"


def test_values_that_the_model_rejects_are_refused_with_what_they_were(tmp_path):
    path = build(tmp_path, [look_up("ids")], [IDS], [TABLE])
    with pytest.raises(InputError, match=r"ids: uniform, within 0 to 99.*out of data bounds"):
        checked(path, {"ids": {"range": [0, 99]}})


FILL = [number("low", -1e4, np.float32), number("one", 1, np.float32), number("nought", 0)]
AS_FLOAT = node("Cast", ["m"], ["f"], to=FLOAT)
LOWERED = [node("Mul", ["g", "low"], ["bias"]), node("Add", ["x", "bias"], ["y"])]


@pytest.mark.parametrize(
    ("dtype", "nodes"),
    [
        (INT64, [AS_FLOAT, node("Mul", ["x", "f"], ["y"])]),
        (INT64, [AS_FLOAT, node("Sub", ["one", "f"], ["g"]), *LOWERED]),
        (FLOAT, [node("Identity", ["m"], ["g"]), *LOWERED]),
        (BOOL, [node("Where", ["m", "x", "low"], ["y"])]),
        (BOOL, [node("Where", ["m", "low", "x"], ["y"])]),
        (BOOL, [node("Not", ["m"], ["n"]), node("Where", ["n", "low", "x"], ["y"])]),
        (INT64, [node("Equal", ["m", "nought"], ["n"]), node("Where", ["n", "low", "x"], ["y"])]),
        (INT64, [node("Less", ["nought", "m"], ["n"]), node("Where", ["n", "x", "low"], ["y"])]),
        (
            INT64,
            [
                AS_FLOAT,
                node("Sub", ["one", "f"], ["g"]),
                node("Cast", ["g"], ["n"], to=BOOL),
                node("Where", ["n", "low", "x"], ["y"]),
            ],
        ),
    ],
)
def test_a_mask_is_known_by_its_use_and_keeps_everything(tmp_path, dtype, nodes):
    trial = checked(build(tmp_path, nodes, [X, tensor("m", ["batch", 6, 4], dtype)], FILL))
    np.testing.assert_array_equal(trial.outputs[0]["y"], trial.feeds[0]["x"])
    assert "as a mask" in trial.said["m"]


def test_a_float_named_as_a_mask_is_zeros_where_it_is_added(tmp_path):
    for operator, value in (("Add", 0), ("Mul", 1), ("Max", 1)):
        nodes, inputs = [node(operator, ["x", "mask"], ["y"])], [X, tensor("mask", [6, 4])]
        assert checked(build(tmp_path / operator, nodes, inputs)).seen("mask") == {value}


def test_ids_that_are_also_compared_with_padding_remain_ids(tmp_path):
    nodes = [
        node("Equal", ["ids", "nought"], ["pad"]),
        node("Gather", ["table", "ids"], ["h"]),
        node("Where", ["pad", "low", "h"], ["y"]),
    ]
    path = build(tmp_path, nodes, [IDS, tensor("unused", [1])], [weights("table", 7), *FILL])
    assert checked(path).seen("ids") == set(range(7))


@pytest.mark.parametrize("operator", ["Log", "Sqrt", "Acos", "Acosh", "Atanh"])
def test_floats_stay_in_the_domain_of_what_they_feed(tmp_path, operator):
    nodes = [node("Sub", ["x", "k"], ["h"]), node(operator, ["h"], ["y"])]
    trial = checked(build(tmp_path, nodes, [X], [number("k", 5, np.float32)]))
    assert all(np.isfinite(outputs["y"]).all() for outputs in trial.outputs)
    assert trial.said["x"].endswith(f"as {operator}'s operand")


def test_floats_that_are_cast_to_indices_fit_the_table(tmp_path):
    nodes = [node("Cast", ["x"], ["rows"], to=INT64), look_up()]
    seen = checked(build(tmp_path, nodes, [X], [TABLE])).seen("x")
    assert min(seen) >= 0 and 5 < max(seen) < 7


@pytest.mark.parametrize(
    "name",
    [
        *("FLOAT16", "DOUBLE", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "BOOL", "STRING"),
        *("INT4", "UINT4", "INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "UINT64"),
    ],
)
def test_every_element_type_reaches_the_model_and_comes_back(tmp_path, name):
    code = getattr(TensorProto, name)
    nodes = [node("Cast", ["x"], ["y"], to=FLOAT), node("Cast", ["y"], ["back"], to=code)]
    outputs = [tensor("y", ["batch", 7]), tensor("back", ["batch", 7], code)]
    trial = checked(
        build(tmp_path, nodes, [tensor("x", ["batch", 7], code)], (), outputs, opset=21)
    )
    fed, result = trial.feeds[0]["x"].astype(np.float32), trial.outputs[0]
    assert len(set(fed.ravel())) > 1
    np.testing.assert_allclose(result["y"], fed, rtol=0.13, atol=2e-3)
    np.testing.assert_array_equal(result["back"].astype(np.float32), result["y"])


def test_strings_come_from_the_models_own_vocabulary(tmp_path):
    encode = node("OneHotEncoder", ["s"], ["y"], cats_strings=["rot", "grün"], zeros=0, **ML)
    path = build(tmp_path, [encode], [tensor("s", ["batch", 9], TensorProto.STRING)])
    assert checked(path).seen("s") == {"rot", "grün"}


def test_an_optional_input_is_fed_and_a_sequence_is_refused(tmp_path):
    maybe = helper.make_value_info("x", helper.make_optional_type_proto(X.type))
    checked(build(tmp_path, [node("OptionalGetElement", ["x"], ["y"])], [maybe]))
    several = helper.make_tensor_sequence_value_info("x", FLOAT, [4])
    with pytest.raises(InputError, match=r"input x of m\.onnx is of type sequence"):
        checked(build(tmp_path, [node("SequenceLength", ["x"], ["y"])], [several]))


def test_a_stored_default_is_left_alone_unless_it_is_set(tmp_path):
    nodes, inputs = [node("TopK", ["x", "k"], ["y", "at"])], [X, ints("k", [1])]
    path = build(tmp_path / "a", nodes, inputs, [number("k", [2])])
    trial = checked(path)
    assert list(trial.said) == ["x"] and trial.outputs[0]["y"].shape == (3, 6, 2)
    path = build(tmp_path / "b", nodes, inputs, [number("k", [2])])
    assert checked(path, {"k": {"values": 3}}).outputs[0]["y"].shape == (3, 6, 3)


def test_a_range_and_values_from_the_config_are_what_is_fed(tmp_path):
    path = build(tmp_path, [look_up("ids")], [IDS, X, tensor("on", [2], BOOL)], [TABLE])
    given = {"ids": {"range": [-2, 3]}, "x": {"values": [1, 2, 3, "4.5"]}, "on": {"values": "True"}}
    trial = checked(path, given)
    assert trial.seen("ids") == set(range(-2, 4)) and trial.seen("on") == {True}
    assert trial.feeds[0]["x"].tolist() == [[[1, 2, 3, 4.5]] * 6] * 3


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"idz": {"values": 1}}, "Did you mean ids"),
        ({"ids": {"values": [1, 2]}}, "2 values.*Give 1 or 60"),
        ({"ids": {"values": 1.5}}, "whole numbers"),
        ({"ids": {"values": "1,2"}}, "as a list"),
        ({"ids": {"range": [0, 2**63]}}, "which is int64"),
        ({"ids": {"batch_axis": 2}}, "has no axis 2"),
    ],
)
def test_settings_that_do_not_suit_the_input_are_refused(tmp_path, given, words):
    with pytest.raises(InputError, match=words):
        checked(build(tmp_path, [look_up("ids")], [IDS], [TABLE]), given)
