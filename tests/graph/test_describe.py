"""Parameters and MACs, against counts that can be done on paper."""

import tracemalloc

import numpy as np
import pytest
from onnx import TensorProto, helper

from accelbench.graph.describe import describe_file, open_file

from support.models import any_size, node, stored, tensor, weights
from support.own import branch, build, ints

MS = {"domain": "com.microsoft"}
SCALE, ZERO = stored("s", 0.1, np.float32), stored("z", 0, np.uint8)
QUANTISED = node("QuantizeLinear", ["x", "s", "z"], ["q"])
SQUARE = node("MatMul", ["x", "w"], ["y"])


def whole_bytes(name, *shape):
    return stored(name, np.ones(shape), np.uint8)


def described(folder, nodes, shape, constants, *more, **options):
    path = build(folder, nodes, [tensor("x", ["batch", *shape]), *more], constants, **options)
    return describe_file(path)[0]


@pytest.mark.parametrize(
    ("nodes", "shape", "constants", "macs"),
    [
        (
            [node("Conv", ["x", "w"], ["y"], group=2, strides=[2, 2])],
            [4, 9, 9],
            [weights("w", 6, 2, 3, 3)],
            6 * 4 * 4 * 2 * 9,
        ),
        (
            [node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 2])],
            [4, 5, 5],
            [weights("w", 4, 3, 2, 2)],
            4 * 25 * 3 * 4,
        ),
        ([node("Gemm", ["w", "x"], ["y"], transA=1, transB=1)], [5], [weights("w", 5, 7)], 35),
        ([SQUARE], [1, 3, 5], [weights("w", 2, 5, 7)], 2 * 3 * 5 * 7),
        ([SQUARE], [3, 5], [weights("w", 5)], 15),
        (
            [node("Einsum", ["x", "w"], ["y"], equation="...ij,jk->...ik")],
            [2, 3, 5],
            [weights("w", 5, 7)],
            2 * 3 * 5 * 7,
        ),
        (
            [node("LSTM", ["x", "w", "r"], ["y"], hidden_size=2, layout=1)],
            [9, 5],
            [weights("w", 1, 8, 5), weights("r", 1, 8, 2)],
            9 * 8 * (5 + 2),
        ),
        (
            [QUANTISED, node("MatMulInteger", ["q", "w"], ["y"])],
            [3, 5],
            [SCALE, ZERO, whole_bytes("w", 5, 7)],
            105,
        ),
        (
            [
                QUANTISED,
                node("QLinearAdd", ["q", "s", "z", "q", "s", "z", "s", "z"], ["a"], **MS),
                node("QLinearConv", ["a", "s", "z", "w", "s", "z", "s", "z"], ["y"]),
            ],
            [2, 4, 4],
            [SCALE, ZERO, whole_bytes("w", 3, 2, 3, 3)],
            3 * 4 * 2 * 9,
        ),
        (
            [node("MatMulNBits", ["x", "w", "s"], ["y"], K=32, N=6, bits=4, block_size=32, **MS)],
            [3, 32],
            [SCALE, whole_bytes("w", 6, 1, 16)],
            3 * 32 * 6,
        ),
        (
            [node("FusedMatMul", ["x", "x"], ["y"], transA=1, **MS)],
            [2, 3, 5],
            [],
            2 * 5 * 3 * 5,
        ),
        (
            [node("Attention", ["x", "w"], ["y"], num_heads=2, **MS)],
            [5, 8],
            [weights("w", 8, 24)],
            5 * 8 * 24 + 2 * 5 * 5 * 8,
        ),
    ],
)
def test_macs_of_each_kind_of_product(tmp_path, nodes, shape, constants, macs):
    assert described(tmp_path, nodes, shape, constants).macs == macs


@pytest.mark.parametrize("options", [{}, {"save_as_external_data": True, "size_threshold": 0}])
def test_shapes_are_followed_through_an_exporters_arithmetic(tmp_path, options):
    nodes = [
        node("Shape", ["x"], ["n"], end=1),
        node("Concat", ["n", "rest"], ["wanted"], axis=0),
        node("Less", ["wanted", "nought"], ["free"]),
        node("Where", ["free", "one", "wanted"], ["sizes"]),
        node("Expand", ["token", "sizes"], ["tokens"]),
        node("Concat", ["tokens", "x"], ["all"], axis=1),
        node("Resize", ["all", "", "scales"], ["long"]),
        node("MatMul", ["long", "w"], ["y"]),
    ]
    constants = [
        *(stored("rest", [-1, -1]), stored("nought", 0), stored("one", 1)),
        *(weights("token", 1, 1, 4), stored("scales", [1, 2, 1], np.float32), weights("w", 4, 3)),
    ]
    assert described(tmp_path, nodes, [9, 4], constants, **options).macs == 20 * 4 * 3


def loop(count):
    body = branch(
        [node("Identity", ["go"], ["on"]), node("MatMul", ["h", "w"], ["next"])],
        [ints("turn", []), tensor("go", [], TensorProto.BOOL), tensor("h", None)],
        outputs=[tensor("on", [], TensorProto.BOOL), tensor("next", None)],
    )
    return node("Loop", [count, "", "x"], ["y"], body=body)


def either(condition):
    sides = {"then_branch": branch([SQUARE]), "else_branch": branch([node("Neg", ["x"], ["y"])])}
    return node("If", [condition], ["out"], **sides)


@pytest.mark.parametrize(
    ("nodes", "counted", "uncounted"),
    [
        ([loop("five")], 5 * 16, None),
        ([either("yes")], 16, None),
        ([loop("n")], 0, "1 Loop (turns"),
        ([either("flag")], 0, "1 If (the data picks"),
        ([SQUARE, node("Warp", ["y"], ["z"], domain="acme")], 16, "acme.Warp"),
        (
            [node("Compress", ["x", "flag"], ["c"], axis=0), node("MatMul", ["c", "w"], ["y"])],
            0,
            "MatMul",
        ),
    ],
)
def test_macs_are_null_unless_everything_was_counted(tmp_path, nodes, counted, uncounted):
    constants = [weights("w", 4, 4), stored("five", 5), stored("yes", True)]
    more = ints("n", []), tensor("flag", [1], TensorProto.BOOL)
    found = described(tmp_path, nodes, [4], constants, *more)
    assert (found.macs, found.macs_counted) == (None if uncounted else counted, counted)
    assert uncounted in found.null_reasons["macs"] if uncounted else not found.null_reasons


def test_macs_wait_for_free_sizes(tmp_path):
    path = any_size(tmp_path / "m.onnx")
    found = describe_file(path)[0]
    assert found.macs is None and "--shape image=" in found.null_reasons["macs"]
    assert describe_file(path, {"image": [8, 3, 5, 6]})[0].macs == 4 * 30 * 27


def test_macs_of_a_fixed_batch_say_so(tmp_path):
    ends = [tensor("x", [8, 4])], [weights("w", 4, 4)], [tensor("y", [8, 4])]
    found = describe_file(build(tmp_path, [SQUARE], *ends))[0]
    assert (found.macs, found.macs_batch) == (128, 8)


def test_parameters_are_counted_wherever_they_are_stored(tmp_path):
    sparse = helper.make_sparse_tensor(weights("v", 2), stored("i", [0, 3]), [4])
    inner = branch([node("Identity", ["b"], ["o"])], initializers=[weights("b", 500)])
    nodes = [
        node("Constant", [], ["c"], value=stored("c", np.ones(3000), np.float16)),
        node("Constant", [], ["d"], value_floats=[1.0] * 700),
        node("Constant", [], ["e"], sparse_value=sparse),
        node("If", ["yes"], ["y"], then_branch=inner, else_branch=inner),
    ]
    found = described(tmp_path, nodes, [4], [stored("yes", True), stored("shape", [1, 2])])
    assert found.parameters == 3000 + 700 + 2 + 2 * 500
    assert found.weight_bytes == 2 * 3000 + 4 * (700 + 2 + 2 * 500)
    assert found.operators == {"Constant": 3, "Identity": 2, "If": 1}


def test_weights_are_not_read_into_memory(tmp_path):
    big = np.ones((2048, 1024), np.float32)
    inner = branch([node("Constant", [], ["c"], value=stored("c", big))])
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [10**6], [0.5] * 10**6)
    nodes = [node("If", ["x"], ["y"], then_branch=inner, else_branch=inner)]
    path = build(tmp_path, nodes, [tensor("x", [], TensorProto.BOOL)], [stored("w", big), listed])
    tracemalloc.start()
    found, graph = open_file(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.parameters == 3 * big.size + 10**6
    assert graph.ByteSize() < 1000 and peak < 3.9e6
