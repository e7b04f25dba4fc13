import hashlib
import itertools

import numpy as np
import pytest

from accelbench.measure.feeds import ITEM_COUNT
from accelbench.zoo import probes

# The shipped sample outputs are right for these inputs and no others.
INPUT_DIGESTS = {"resnet50": "e016943115e3fccc", "mobilenetv2": "9639070be1f06c1c"}


def test_inputs_repeat_bit_for_bit(entry):
    content = b"".join(x.tobytes() for item in probes.input_items(entry) for x in item.values())
    assert hashlib.sha256(content).hexdigest()[:16] == INPUT_DIGESTS[entry.name]


def test_inputs_and_outputs_have_the_catalogued_shapes(entry):
    inputs = {given.name: (given.dtype, given.shape) for given in entry.inputs}
    assert [
        {name: (values.dtype.name, list(values.shape)) for name, values in item.items()}
        for item in probes.input_items(entry)
    ] == [inputs] * ITEM_COUNT
    assert [
        {name: list(values.shape) for name, values in item.items()}
        for item in probes.sample_outputs(entry)
    ] == [entry.outputs] * ITEM_COUNT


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
