import hashlib
import math
from collections import Counter

import msgspec
import numpy as np
import onnx
import pytest

from accelbench.zoo import weights

# Written out, so that regenerating the catalogue cannot change a released model unnoticed.
RELEASED = {
    "resnet50": "508daf540473b040a58c47a78d9eb37db6335767558d4b917f842b268904160b",
    "mobilenetv2": "a14010a05183ed47075ec711b3ebcfdff6a1f05c7947df6e3b86b34190692387",
}
OPERATORS = {"Add", "Clip", "Conv", "Flatten", "Gemm", "GlobalAveragePool", "MaxPool", "Relu"}


@pytest.fixture(scope="module")
def model(model_file):
    return onnx.load(model_file)


def shape_of(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def test_the_file_has_its_released_hash(entry, model_file):
    content = model_file.read_bytes()
    assert hashlib.sha256(content).hexdigest() == entry.sha256 == RELEASED[entry.name]
    assert len(content) == entry.size_bytes


def test_the_file_is_valid_and_framed_as_protobuf_would_frame_it(model, model_file):
    onnx.checker.check_model(model, full_check=True)
    identical = model.SerializeToString() == model_file.read_bytes()
    assert identical  # Apart, or a failure would print a hundred megabytes.


def test_the_catalogue_describes_the_file(entry, model):
    graph = model.graph
    assert Counter(node.op_type for node in graph.node) == entry.operators
    assert sum(math.prod(tensor.dims) for tensor in graph.initializer) == entry.parameters
    assert {value.name: shape_of(value) for value in graph.input} == {
        given.name: ["batch", *given.shape[1:]] for given in entry.inputs
    }
    assert {value.name: shape_of(value) for value in graph.output} == {
        name: ["batch", *shape[1:]] for name, shape in entry.outputs.items()
    }


def test_the_graph_is_one_that_old_runtimes_open(entry, model):
    assert model.ir_version == 8
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert entry.opset == 17
    assert {(node.domain, node.op_type) for node in model.graph.node} <= {
        ("", operator) for operator in OPERATORS
    }


def test_the_graph_holds_nothing_incidental(model):
    graph = model.graph
    assert not model.producer_version
    assert not model.metadata_props
    assert not any(part.doc_string for part in (model, graph, *graph.node, *graph.initializer))
    read = {name for node in graph.node for name in node.input}
    assert {tensor.name for tensor in graph.initializer} <= read
    unread = {name for node in graph.node for name in node.output} - read
    assert unread == {value.name for value in graph.output}


def test_no_two_weights_are_equal_for_a_runtime_to_share(model):
    digests = [hashlib.sha256(tensor.raw_data).digest() for tensor in model.graph.initializer]
    assert len(set(digests)) == len(digests)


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
