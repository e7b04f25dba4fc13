"""Reading a checkpoint. The publishers' own are built in tests/full."""

import json

import numpy as np
import pytest

from accelbench.zoo.published import Reader, Source
from accelbench.zoo.weights import Weight

RANDOM = np.random.default_rng(0)
TENSORS = {
    "table": RANDOM.standard_normal((700, 400), np.float32),
    "conv.weight": RANDOM.standard_normal((4, 3, 1, 1), np.float32),
    **{
        f"norm.{part}": RANDOM.random(4, np.float32) + 0.5
        for part in ("weight", "bias", "running_mean", "running_var")
    },
}


@pytest.fixture
def read(tmp_path):
    header, start = {"__metadata__": {"format": "pt"}}, 0
    for key, values in TENSORS.items():
        span = [start, start := start + values.nbytes]
        header[key] = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
    head = json.dumps(header).encode()
    path = tmp_path / "model.safetensors"
    path.write_bytes(
        len(head).to_bytes(8, "little") + head + b"".join(map(bytes, TENSORS.values()))
    )

    def weight(shape, **source):
        chunks = Reader(path, {"w": Source(**source)}).chunks(Weight(name="w", shape=shape, std=0))
        return np.frombuffer(b"".join(chunks), "<f4").reshape(shape)

    return weight


def test_a_weight_is_copied_or_transposed(read):
    assert np.array_equal(read([700, 400], key="table"), TENSORS["table"])
    assert np.array_equal(read([400, 700], key="table", transposed=True), TENSORS["table"].T)


def test_a_folded_convolution_computes_what_it_and_its_norm_did(read):
    weight = read([4, 3, 1, 1], key="conv.weight", batch_norm="norm")[:, :, 0, 0]
    bias = read([4], key="norm.bias", batch_norm="norm")
    pixel = np.float32([0.5, -1, 2])
    centred = TENSORS["conv.weight"][:, :, 0, 0] @ pixel - TENSORS["norm.running_mean"]
    normalised = centred / np.sqrt(TENSORS["norm.running_var"] + 1e-5)
    expected = normalised * TENSORS["norm.weight"] + TENSORS["norm.bias"]
    assert weight @ pixel + bias == pytest.approx(expected, abs=1e-5)
