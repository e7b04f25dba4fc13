import pytest

from accelbench.declaration import Declared
from accelbench.errors import InputError
from accelbench.graph.signature import settle


def declared(shapes):
    return [Declared(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]


def settled(inputs, given=None, outputs=None):
    return settle("m.onnx", declared(inputs), declared(outputs or {}), given or {})


@pytest.mark.parametrize(
    ("inputs", "axes"),
    [
        ({"x": ["batch_size", 4]}, [0]),
        ({"x": ["?", 4]}, [0]),
        ({"x": ["unk__7", 4], "y": ["unk__9", 2]}, [0, 0]),
        ({"x": ["s0", 4], "y": ["s0"]}, [0, 0]),
        ({"x": [5, "N", 4]}, [1]),
        ({"x": ["B", 4], "y": [3, "B"]}, [0, 1]),
        ({"x": ["s0", 4], "y": ["s1", 2]}, [0, 0]),
        ({"x": ["x_dynamic_axes_1", 4], "y": ["DynamicDimension.1", 2]}, [0, 0]),
        ({"x": ["n_samples", 4]}, [0]),
        ({"x": ["batch", 4], "y": ["2*batch", 4]}, [0, 0]),
        ({"x": ["batch_size * num_beams", 4]}, [0]),
        ({"flag": [1], "gain": [], "x": ["B", 4]}, [None, None, 0]),
    ],
)
def test_the_batch_axis_is_found(inputs, axes):
    signature = settled(inputs)
    assert [entry.batch_axis for entry in signature.inputs] == axes
    assert signature.fixed_batch is None


@pytest.mark.parametrize(
    ("inputs", "outputs", "batch"),
    [
        ({"x": [1, 3, 8, 8]}, {"y": [1, 10]}, 1),
        ({"x": [8, 3, 8, 8], "flag": [1]}, {"y": [8, 10]}, 8),
        ({"x": [3, 8, 8]}, {"y": [10]}, 1),
        ({"x": [16]}, {"y": [16]}, 1),
        ({"x": [3, 800, 800]}, {"y": ["boxes", 4]}, 1),
        ({"x": [480, 640, 3]}, {"y": [480, 640, 3]}, 1),
        ({"x": [5000, 4]}, {"y": ["boxes", 7]}, 1),
        ({"x": [128, 4]}, {"y": [128, 7]}, 128),
        ({"x": [8, 4]}, {"y": ["batch", 7]}, 8),
    ],
)
def test_a_fixed_first_size_is_a_batch_only_if_the_outputs_share_it(inputs, outputs, batch):
    assert settled(inputs, outputs=outputs).fixed_batch == batch


def test_a_free_first_size_that_was_given_is_not_a_fixed_batch():
    assert settled({"x": ["frames", 4]}, {"x": [90, 4]}, {"y": ["frames", 2]}).fixed_batch == 1


@pytest.mark.parametrize(
    ("formula", "size"),
    [("n + 1", 10), ("2*n - 3", 15), ("floor(n/2)", 4), ("(n + 1)//2", 5), ("Min(4, n)", 4)],
)
def test_a_formula_follows_from_the_names_in_it(formula, size):
    signature = settled({"x": ["batch", "n"], "y": ["3*batch", formula]}, {"x": [1, 9]})
    assert signature.inputs[1].shape == [3, size]


@pytest.mark.parametrize(
    ("inputs", "items"),
    [
        ({"x": ["12*batch", 7]}, [([12, 7], 0)]),
        ({"x": [7, "batch_size*12"]}, [([7, 12], 1)]),
        ({"x": ["12*batch", 7], "mask": ["batch", 7]}, [([12, 7], 0), ([1, 7], 0)]),
    ],
)
def test_an_item_has_as_many_rows_as_a_multiple_of_the_batch_says(inputs, items):
    signature = settled(inputs)
    assert [(entry.shape, entry.batch_axis) for entry in signature.inputs] == items
    assert signature.fixed_batch is None


def test_one_shape_settles_the_same_name_elsewhere_and_leaves_the_batch_free():
    signature = settled({"ids": ["batch", "seq"], "mask": ["batch", "seq"]}, {"ids": [8, 128]})
    assert [(entry.shape, entry.batch_axis) for entry in signature.inputs] == [([1, 128], 0)] * 2


@pytest.mark.parametrize(
    ("inputs", "given", "words"),
    [
        ({"x": ["batch", 3, "h", "w"]}, {}, "--shape x=1x3xhxw"),
        ({"x": ["sequence", 4]}, {}, "--shape x=sequencex4"),
        ({"x": ["batch", "?"], "y": ["batch", "?"]}, {"x": [1, 4]}, r"--shape 'y=1x\?'"),
        ({"x": ["batch", 4], "boxes": ["count", 4]}, {}, "boxes=countx4"),
        ({"x": [1, "N", 3]}, {}, "x=1xNx3"),
        ({"x": ["B", "N", 3]}, {}, "x=1xNx3"),
        ({"x": ["?", "N", 3]}, {}, "x=1xNx3"),
        ({"x": ["N", "N"]}, {}, "x=1xN"),
        ({"x": ["num_samples"]}, {}, "x=num_samples"),
        ({"x": ["s0", "s1"], "y": ["s1"]}, {}, "x=1xs1$"),
        ({"x": ["batch", "n + 1"]}, {}, r"'x=1xn \+ 1'"),
        ({"x": None}, {}, "does not declare"),
        ({"x": ["batch", 4]}, {"x": [1, 4, 4]}, "does not fit"),
        ({"x": ["b", "n2"], "y": ["b", "n2"]}, {"x": [1, 4], "y": [1, 5]}, "both 4 and 5"),
    ],
)
def test_a_free_size_is_never_guessed(inputs, given, words):
    with pytest.raises(InputError, match=words):
        settled(inputs, given)
