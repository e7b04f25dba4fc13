import hashlib

import msgspec
import numpy as np
import onnx
import pytest

from accelbench.graph.describe import describe_file
from accelbench.zoo import assemble, build, cache, catalogue, weights
from accelbench.zoo.digests import Tally

from support import official, released


@pytest.fixture(scope="module")
def model(built):
    return onnx.load(built.path)


def test_the_catalogue_has_the_released_hashes():
    assert {variant.label: variant.sha256 for variant in official.VARIANTS} == released.HASHES


def test_the_file_has_its_hash_and_size(built):
    content = built.path.read_bytes()
    assert hashlib.sha256(content).hexdigest() == built.entry.sha256
    assert len(content) == built.entry.size_bytes


def test_the_file_is_valid_and_framed_as_protobuf_would_frame_it(model, built):
    onnx.checker.check_model(model, full_check=True)
    identical = model.SerializeToString() == built.path.read_bytes()
    assert identical  # Apart, or a failure would print a hundred megabytes.


def test_no_two_weights_are_equal_for_a_runtime_to_share(built, model):
    recipe = {weight.name for weight in assemble.shipped(built.entry.name)[1]}
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in recipe]
    assert len({hashlib.sha256(tensor.raw_data).digest() for tensor in tensors}) == len(recipe)


def test_weights_in_a_data_file_give_the_same_answers_and_are_in_the_hash(tmp_path):
    """mobilenetv2, laid out as the models of over 2 GB are."""
    inline = catalogue.find("mobilenetv2")
    paths = [tmp_path / "model.onnx", tmp_path / "mobilenetv2.onnx.data"]
    contents = assemble.assemble(
        *assemble.shipped(inline.name), lambda one: weights.chunks(inline.name, one), paths[1].name
    )
    sha256 = build.write(paths, contents, Tally("", 0, lambda *_: None))
    size = sum(path.stat().st_size for path in paths)
    entry = msgspec.structs.replace(inline, data_file=paths[1].name, sha256=sha256, size_bytes=size)

    assert cache.ensure(entry) == "built"
    path, data = cache.files(entry)
    assert describe_file(path)[0].sha256 == sha256
    places = [
        {place.key: place.value for place in tensor.external_data}
        for tensor in onnx.load(path, load_external_data=False).graph.initializer
    ]
    assert {int(place["offset"]) % 4096 for place in places if place} == {0}
    run = official.backend(entry, official.open_session(path))
    assert official.tolerance_used(entry, run, 2, "fp32") < 0.02

    with data.open("r+b") as file:
        file.write(b"\xff")
    assert cache.ensure(entry) == "rebuilt"
    data.unlink()
    assert not cache.is_cached(entry)
    assert cache.ensure(entry) == "rebuilt"
    assert cache.clear([entry]) == size


def test_weights_have_the_spread_that_the_recipe_asks_for():
    weight = weights.Weight(name="w", shape=[601, 1001], std=0.03)
    values = np.frombuffer(b"".join(weights.chunks("model", weight)), "<f4")
    assert values.nbytes == weight.size_bytes
    assert values.std() == pytest.approx(0.03, rel=0.005)
    assert values.mean() == pytest.approx(0, abs=2e-4)


def test_a_weight_does_not_depend_on_where_its_chunks_end(monkeypatch):
    weight = weights.Weight(name="w", shape=[101], std=1)
    whole = b"".join(weights.chunks("model", weight))
    monkeypatch.setattr(weights, "_CHUNK_VALUES", 7)
    assert b"".join(weights.chunks("model", weight)) == whole
    assert b"".join(weights.chunks("model", msgspec.structs.replace(weight, name="v"))) != whole
