"""Prune in this process, and compare two graphs on ONNX Runtime without the product's check."""

import copy
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from click.testing import CliRunner
from onnx import helper, numpy_helper

from accelbench.cli.prune import prune
from accelbench.graph import walk
from accelbench.report import ModelInput
from accelbench.surgery import weights
from accelbench.surgery.pruning.transform import Wishes, transform


def command(*arguments):
    """The exit code, and what `bench prune` printed."""
    done = CliRunner().invoke(
        prune, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False
    )
    return done.return_value, done.stdout


def pruned(source, *flags, code=0):
    """The JSON of a prune into out.onnx, beside the source."""
    found, printed = command(source, "-o", source.with_name("out.onnx"), "--json", *flags)
    assert found == code, printed
    return json.loads(printed)


def graph(nodes, inputs, stored=None, opset=17, outputs=None, functions=()):
    """`inputs` has each one's shape, or its shape and type; `stored` has arrays."""
    fed = {
        name: one if isinstance(one, tuple) else (one, "float32") for name, one in inputs.items()
    }
    return helper.make_model(
        helper.make_graph(
            nodes,
            "test",
            [
                helper.make_tensor_value_info(name, _element(kind), shape)
                for name, (shape, kind) in fed.items()
            ],
            [
                helper.make_empty_tensor_value_info(name)
                for name in outputs or filter(None, nodes[-1].output)
            ],
            [numpy_helper.from_array(np.asarray(v), name) for name, v in (stored or {}).items()],
        ),
        opset_imports=[
            helper.make_opsetid("", opset),
            *(helper.make_opsetid(one, 1) for one in {node.domain for node in nodes} - {""}),
        ],
        functions=functions,
        ir_version=10,
    )


def transformed(model, **wishes):
    """Any free size of an input is its batch. `model` stays as it is."""
    inputs = []
    for value in model.graph.input:
        dims = value.type.tensor_type.shape.dim
        inputs.append(
            ModelInput(
                name=value.name,
                dtype=_dtype(value).name,
                shape=[1 if dim.dim_param else dim.dim_value for dim in dims],
                batch_axis=next((axis for axis, dim in enumerate(dims) if dim.dim_param), None),
                values="",
            )
        )
    with tempfile.TemporaryDirectory() as folder:
        made = transform(copy.deepcopy(model), inputs, Wishes(**wishes), Path(folder))
        for tensor in walk.every_tensor(made.model):
            weights.bring_in(tensor)
    return made


def operators(model):
    return {walk.operator(node) for node in walk.every_node(model)}


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def random_feed(model, batch, scale=2):
    random, feed = np.random.default_rng(batch), {}
    for value in model.graph.input:
        shape = [batch if d.dim_param else d.dim_value for d in value.type.tensor_type.shape.dim]
        values = random.normal(0, scale, shape)
        feed[value.name] = np.asarray(
            values > 0 if _dtype(value).kind == "b" else values, _dtype(value)
        )
    return feed


def assert_same_answers(source, result, feeds, tolerance=2e-5):
    """In the outputs that `result` has: their types and shapes too."""
    names = [value.name for value in result.graph.output]
    before, after = session(source), session(result)
    for feed in feeds:
        found = after.run(names, {value.name: feed[value.name] for value in result.graph.input})
        for name, right, given in zip(names, before.run(names, feed), found, strict=True):
            if right.dtype.kind != "f":
                np.testing.assert_array_equal(given, right, err_msg=name, strict=True)
                continue
            size = np.abs(right).max(where=np.isfinite(right), initial=1)
            np.testing.assert_allclose(
                given, right, rtol=0, atol=tolerance * size, err_msg=name, strict=True
            )


def checked(model, tolerance=2e-5, **wishes):
    """A transform that met every wish, and gave a valid model with the same answers."""
    made = transformed(model, **wishes)
    assert made.obstacles == []
    assert operators(made.model).isdisjoint(wishes.get("avoid", ()))
    assert wishes.get("opset") in (None, made.model.opset_import[0].version)
    _assert_valid(made.model)
    batches = [wishes["batch"]] if wishes.get("batch") else [1, 2, 5]
    assert_same_answers(model, made.model, [random_feed(model, b) for b in batches], tolerance)
    return made


def _assert_valid(model):
    typed = copy.deepcopy(model)
    for value, found in zip(typed.graph.output, session(model).get_outputs(), strict=True):
        if not value.type.tensor_type.HasField("shape"):  # The checker asks for both.
            element = getattr(onnx.TensorProto, found.type[len("tensor(") : -1].upper())
            value.type.CopyFrom(helper.make_tensor_type_proto(element, [None] * len(found.shape)))
    onnx.checker.check_model(typed)


def _element(kind):
    return helper.np_dtype_to_tensor_dtype(np.dtype(kind))


def _dtype(value):
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
