import itertools

import numpy as np
import pytest

from accelbench.measure.feeds import ITEM_COUNT
from accelbench.zoo import catalogue, probes
from accelbench.zoo.condense import condense

from support import released


def test_inputs_repeat_bit_for_bit(entry):
    assert released.input_digest(entry) == released.INPUT_DIGESTS[entry.name]


def test_inputs_have_the_catalogued_shapes(entry):
    inputs = {given.name: (given.dtype, given.shape) for given in entry.inputs}
    assert [
        {name: (values.dtype.name, list(values.shape)) for name, values in item.items()}
        for item in probes.input_items(entry)
    ] == [inputs] * ITEM_COUNT


def test_sample_outputs_have_the_shapes_that_a_run_condenses_to(variant):
    condensed = condense({name: np.zeros(shape) for name, shape in variant.outputs.items()})
    for item in probes.sample_outputs(variant):
        assert {name: values.shape for name, values in item.items()} == {
            name: values.shape for name, values in condensed.items()
        }
        assert all(np.isfinite(values).all() for values in item.values())


def test_a_mask_covers_the_sentence_and_not_its_padding():
    items = probes.input_items(catalogue.find("bert"))
    for item in items:
        assert np.array_equal(item["attention_mask"], item["input_ids"] != 0)
    assert len({int(item["attention_mask"].sum()) for item in items}) == ITEM_COUNT


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (1, 1, 28, 28), (1, 3, 2, 999), (1, 4, 480, 640), (1, 300, 5, 3)]
)
def test_images_come_in_any_size(shape):
    images = probes.images("seed", shape)
    assert len({image.tobytes() for image in images}) == ITEM_COUNT
    for image in images:
        assert (image.shape, image.dtype) == (shape, np.float32)
        assert image.flags.c_contiguous
        assert np.abs(image).max() <= 2.5


@pytest.mark.parametrize("channels", [1, 3])
def test_no_seed_gives_two_images_the_same_brightness(channels):
    for seed in range(50):
        means = sorted(image.mean() for image in probes.images(str(seed), (1, channels, 32, 32)))
        assert min(b - a for a, b in itertools.pairwise(means)) > 0.1


def test_another_seed_gives_other_images():
    first, second = (probes.images(seed, (1, 3, 8, 8)) for seed in "ab")
    assert not any(np.array_equal(a, b) for a, b in itertools.product(first, second))
