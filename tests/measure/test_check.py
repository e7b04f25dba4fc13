import numpy as np
import pytest

from accelbench.measure import feeds, scratch
from accelbench.measure.check import TOLERANCES, worst_deviation

RANDOM = np.random.default_rng(3)
COMMON = RANDOM.normal(size=200)
# As with a real classifier, the answers for unrelated inputs have a cosine above 0.99.
ANSWERS = [{"y": (COMMON + 0.07 * RANDOM.normal(size=200))[None]} for _ in range(feeds.ITEM_COUNT)]


def judge(spoil, batch=4, precision="fp32", answers=ANSWERS):
    orders = feeds.rounds(batch)
    expected = [feeds.stack(answers, order, {"y": 0}) for order in orders]
    actual = [{"y": spoil(outputs["y"].copy())} for outputs in expected]
    return worst_deviation(expected, actual, orders, precision)


def setting(index, value):
    def spoil(array):
        array[index] = value
        return array

    return spoil


@pytest.mark.parametrize("batch", [1, 2, 4, 5, 10, 64])
def test_every_item_is_used_and_every_row_changes(batch):
    orders = feeds.rounds(batch)
    assert {item for order in orders for item in order} == set(range(feeds.ITEM_COUNT))
    assert all(len(set(row)) > 1 for row in zip(*orders, strict=True))


def test_rounding_passes_and_half_precision_does_not_pass_as_full():
    assert judge(lambda y: y.astype(np.float32)).passed
    assert judge(lambda y: y.astype(np.float16), precision="fp16").passed
    assert not judge(lambda y: y.astype(np.float16)).passed


@pytest.mark.parametrize("precision", TOLERANCES)
def test_ignoring_the_input_or_the_later_rows_fails_at_every_precision(precision):
    assert not judge(lambda y: np.broadcast_to(COMMON, y.shape), 1, precision).passed
    assert not judge(lambda y: np.broadcast_to(y[0], y.shape), 2, precision).passed


def test_one_bad_row_among_64_is_found():
    deviation = judge(setting((41, 7), 9.0), batch=64)
    assert (deviation.passed, deviation.row) == (False, 41)


@pytest.mark.parametrize(
    "spoil", [setting((1, 0), np.nan), setting((1, 0), np.inf), lambda y: y[:1]]
)
def test_a_nan_or_a_wrong_shape_is_a_mismatch(spoil):
    deviation = judge(spoil)
    assert not deviation.passed and deviation.mismatch


def test_a_nan_that_the_reference_has_too_passes():
    answers = [{"y": setting((0, 0), np.nan)(one["y"].copy())} for one in ANSWERS]
    assert judge(lambda y: y, answers=answers).passed


def test_labels_must_agree():
    labels = [{"y": np.array([item])} for item in range(feeds.ITEM_COUNT)]
    assert judge(lambda y: y, answers=labels).passed
    assert not judge(setting(2, 99), answers=labels).passed


def test_an_output_that_should_be_zero_must_be():
    zeros = [{"y": np.zeros((1, 4))}] * feeds.ITEM_COUNT
    assert judge(lambda y: y, answers=zeros).passed
    assert not judge(lambda y: y + 1, answers=zeros).passed


def test_tensors_of_any_name_survive_the_scratch_files(tmp_path):
    tensors = {"file": np.array(3.0), "../a/b:0": np.array(["x", "yz"]), "": np.zeros((0, 3))}
    scratch.save(tmp_path / "t", tensors)
    np.testing.assert_equal(scratch.load(tmp_path / "t"), tensors)
