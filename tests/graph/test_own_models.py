"""A user's file, from its bytes to checked outputs on the real runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from accelbench.backends import ort
from accelbench.config import Config, ModelSection
from accelbench.errors import InputError
from accelbench.graph.describe import describe_file
from accelbench.measure import preparation, scratch, verdict
from accelbench.report import Deviation

from support.evidence import model_requests
from support.models import node, relu, rowwise, save, stored, tensor, weights


def prepared_and_checked(path, batch=3):
    (asked,) = model_requests([str(path)], Config(), None, ModelSection(threads=1))
    prepared = preparation.prepare(asked, path.parent / "scratch")
    files = scratch.Scratch(prepared.scratch, prepared.model, batch)
    session = ort.load(path, asked.backend)
    for call, feed in enumerate(files.feeds()):
        session.bind(feed)()
        scratch.save(files.output_path(call), session.outputs())
    checked = verdict.check_outputs(prepared, batch, 1)
    assert isinstance(checked.deviation, Deviation), checked.why_not
    assert checked.deviation.passed
    return prepared, files


def external(path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    nodes, ends = (
        [node("MatMul", ["x", "w"], ["y"])],
        ([tensor("x", ["n", 4])], [tensor("y", ["n", 2])]),
    )
    return save(path, nodes, *ends, [weights("w", 4, 2)], **options)


def test_ids_fit_their_table_and_a_mask_is_ones(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        [
            node("Identity", ["ids"], ["same"]),
            node("Gather", ["table", "same"], ["y"]),
            node("Identity", ["attention_mask"], ["z"]),
        ],
        [tensor(name, ["batch", 40], TensorProto.INT64) for name in ("ids", "attention_mask")],
        [tensor("y", ["batch", 40, 8]), tensor("z", ["batch", 40], TensorProto.INT64)],
        [weights("table", 7, 8)],
    )
    prepared, files = prepared_and_checked(path)
    assert set(files.feed(0)["ids"].ravel()) == set(range(7))
    assert files.feed(0)["attention_mask"].all()
    assert prepared.model.inputs[0].values == "indices into a table of 7 rows"


def test_strings_and_sequences_take_the_plain_call(tmp_path):
    words = helper.make_tensor_sequence_value_info("y", TensorProto.STRING, None)
    inputs = [tensor("x", ["batch", 6], TensorProto.STRING)]
    prepared_and_checked(
        save(tmp_path / "m.onnx", [node("SequenceConstruct", ["x", "x"], ["y"])], inputs, [words])
    )


def test_an_output_whose_size_depends_on_the_values(tmp_path):
    nodes = [node("Greater", ["x", "half"], ["big"]), node("NonZero", ["big"], ["y"])]
    outputs = [tensor("y", [2, "found"], TensorProto.INT64)]
    half = [stored("half", 0.5, np.float32)]
    prepared_and_checked(save(tmp_path / "m.onnx", nodes, [tensor("x", [-1, 30])], outputs, half))


def test_a_model_that_mixes_its_rows_is_checked_at_the_real_batch(tmp_path):
    prepared_and_checked(rowwise(tmp_path / "m.onnx", [node("Softmax", ["x"], ["y"], axis=0)]))


def test_a_quantised_model_is_not_called_fp32(tmp_path):
    nodes = [node("QuantizeLinear", ["x", "s"], ["q"]), node("DequantizeLinear", ["q", "s"], ["y"])]
    path = rowwise(tmp_path / "m.onnx", nodes, [stored("s", 0.01, np.float32)])
    assert prepared_and_checked(path)[0].precision == "int8"


def test_the_hash_covers_external_weights(tmp_path):
    path = external(tmp_path / "m.onnx")
    before = prepared_and_checked(path)[0].model.sha256
    (tmp_path / "weights.bin").write_bytes(bytes(32))
    assert describe_file(path)[0].sha256 != before
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        describe_file(path)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:40], "cut short"),
        (lambda whole: b"\n<!DOCTYPE html><p>Sign in", "web page"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda whole: b"PK\x03\x04" + whole, "PyTorch"),
    ],
)
def test_a_file_that_is_no_model_is_called_what_it_is(tmp_path, spoil, words):
    path = relu(tmp_path / "m.onnx")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=words):
        describe_file(path)
