import numpy as np
import pytest

from accelbench.zoo.condense import SUMS, condense


def condensed(values):
    return condense({"y": values})["y"]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_a_small_output_is_left_whole():
    values = noise(0, 2, SUMS)
    assert condensed(values) is values


def test_each_row_is_condensed_by_itself():
    rows = noise(0, 3, 70, 1001)
    assert np.array_equal(condensed(rows), np.concatenate([condensed(row[None]) for row in rows]))
    assert condensed(rows).shape == (3, SUMS)


@pytest.mark.parametrize("shape", [(1, SUMS + 1), (1, 128, 768), (1, 150, 128, 128)])
@pytest.mark.parametrize("error", ["noise", "offset", "stripes"])
def test_the_size_of_an_error_survives(shape, error):
    right = noise(0, *shape)
    stripes = np.resize(np.float32([1, -1]), shape)
    wrong = right + 0.01 * {"noise": noise(1, *shape), "offset": 1, "stripes": stripes}[error]
    seen = np.linalg.norm(condensed(wrong) - condensed(right))
    assert seen == pytest.approx(np.linalg.norm(wrong - right), rel=0.08)


@pytest.mark.parametrize("place", [0, 65_535, 65_536, 200_002])
def test_one_wrong_value_anywhere_is_seen(place):
    values = np.zeros((1, 200_003), np.float32)
    values[0, place] = 3
    assert np.abs(condensed(values)).sum() == 3
    values[0, place] = np.nan
    assert np.isnan(condensed(values)).sum() == 1
