"""The structure of every official model, read without making its weights."""

import math
from collections import Counter

import onnx
import pytest

from accelbench.zoo import assemble, catalogue, published

from support import official

OPERATORS = {
    *("Add", "ArgMax", "Cast", "Clip", "Concat", "Conv", "ConvTranspose", "Div"),
    *("Erf", "Expand", "Flatten", "Gather", "Gemm", "GlobalAveragePool", "LayerNormalization"),
    *("MatMul", "MaxPool", "Mul", "Pow", "Range", "ReduceMean", "ReduceSum", "Relu", "Reshape"),
    *("Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Sqrt", "Tanh", "Transpose"),
}
MOST_OPERATOR_TYPES = 35


@pytest.fixture(scope="session")
def model(entry):
    weightless, recipe = assemble.shipped(entry.name)
    pieces = assemble.assemble(weightless, recipe, lambda _: [], "absent.data")[0]
    return onnx.ModelProto.FromString(b"".join(pieces))


def shape_of(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def test_the_suite_needs_few_operator_types_even_with_the_batch_free():
    needed = {operator for entry in catalogue.entries() for operator in entry.operators}
    assert needed == OPERATORS
    assert len(needed) <= MOST_OPERATOR_TYPES


def test_the_catalogue_describes_the_graph(entry, model):
    graph = model.graph
    assert Counter(node.op_type for node in graph.node) == entry.operators
    weights = [tensor for tensor in graph.initializer if tensor.external_data]
    assert sum(math.prod(tensor.dims) for tensor in weights) == entry.parameters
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
    assert {node.domain for node in model.graph.node} == {""}


def test_with_the_batch_fixed_every_activation_has_a_known_shape(entry, model):
    fixed = onnx.ModelProto.FromString(model.SerializeToString())
    for value in (*fixed.graph.input, *fixed.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 3
    graph = onnx.shape_inference.infer_shapes(fixed, strict_mode=True, data_prop=True).graph
    known = {
        value.name
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
        and all(size.dim_value for size in value.type.tensor_type.shape.dim)
    }
    assert official.activations(graph) <= known


def test_the_graph_holds_nothing_incidental(model):
    graph = model.graph
    assert not model.producer_version
    assert not model.metadata_props
    assert not any(part.doc_string for part in (model, graph, *graph.node, *graph.initializer))
    read = {name for node in graph.node for name in node.input}
    assert {tensor.name for tensor in graph.initializer} <= read
    unread = {name for node in graph.node for name in node.output} - read
    assert unread == {value.name for value in graph.output}


def test_only_what_protobuf_cannot_hold_has_a_data_file(entry):
    assert bool(entry.data_file) == (entry.size_bytes >= 2**31)


@pytest.mark.parametrize("name", [entry.name for entry in catalogue.entries() if entry.published])
def test_every_weight_has_a_source_in_the_checkpoint(name):
    recipe = assemble.shipped(name)[1]
    assert list(published.shipped_sources(name)) == [weight.name for weight in recipe]
