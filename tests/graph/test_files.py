"""Files as tools and hubs leave them, and files that are no usable model."""

import gzip
import io
import json
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from accelbench.errors import InputError
from accelbench.graph.describe import describe_file

from support.models import external, in_hub_cache, node, relu, rowwise, stored, tensor, weights
from support.own import build, checked

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x")
    return buffer.getvalue()


def prefixed(key, payload):
    return bytes([key, len(payload)]) + payload


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:3000], "cut short, at 3,000 of 4,1"),
        (lambda whole: bytes(len(whole)), "zeros"),
        (lambda whole: b"\xef\xbb\xbf\n<!DOCTYPE html><p>Sign in", "web page"),
        (lambda whole: b"Entry not found", "plain text"),
        (lambda whole: LFS_POINTER, "git lfs pull"),
        (lambda whole: gzip.compress(whole), "Unpack it"),
        (lambda whole: zipped("model.onnx"), "zip archive"),
        (lambda whole: zipped("archive/data.pkl"), "it is a PyTorch checkpoint"),
        (lambda whole: pickle.dumps({"w": [1.0]}), "pickle"),
        (lambda whole: json.dumps({"model_type": "bert"}, indent=2).encode(), "JSON"),
        (lambda whole: str(onnx.load_from_string(whole)).encode(), "as text"),
        (lambda whole: b"\x1c\0\0\0TFL3" + whole, "TensorFlow Lite"),
        (lambda whole: b"\x14\0\0\0ORTM" + whole, r"\.ort format"),
        (lambda whole: b"GGUF\x03\0\0\0" + whole, "GGUF"),
        (lambda whole: b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
        (lambda whole: struct.pack("<Q", 8) + b'{"w":{}}' + whole, "safetensors"),
        (
            lambda whole: prefixed(10, prefixed(10, b"input") + prefixed(18, b"Placeholder")),
            "TensorFlow graph",
        ),
        (
            lambda whole: b"\x08\x01" + prefixed(18, prefixed(10, prefixed(34, b"serve"))),
            "SavedModel",
        ),
        (lambda whole: weights("input", 1, 3, 224).SerializeToString(), "one tensor"),
        (lambda whole: whole.replace(b"MatMul", b"Mat\xff\xfel"), "not UTF-8"),
    ],
)
def test_a_file_that_is_no_model_is_called_what_it_is(tmp_path, spoil, words):
    path = rowwise(tmp_path / "m.onnx", [node("MatMul", ["x", "w"], ["y"])], [weights("w", 16, 64)])
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=words):
        describe_file(path)


def test_a_damaged_model_is_described_or_refused_and_never_raises_anything_else(tmp_path):
    nodes = [
        node("Gather", ["table", "ids"], ["e"], axis=0),
        node("Transpose", ["e"], ["t"], perm=[0, 2, 1]),
        node("Conv", ["t", "k"], ["c"], strides=[1]),
        node("Reshape", ["c", "flat"], ["y"]),
    ]
    constants = [weights("table", 2, 2), weights("k", 1, 2, 1), stored("flat", [0, -1])]
    path = build(tmp_path, nodes, [tensor("ids", ["n", 3], TensorProto.INT64)], constants)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            describe_file(path)
        except InputError:
            refused += 1
    assert 0 < refused < len(whole)


def change(path, edit):
    model = onnx.load(path, load_external_data=False)
    edit(model)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda m: setattr(m, "ir_version", 99), "IR version: 99.*upgrade onnxruntime"),
        (lambda m: setattr(m.opset_import[0], "version", 99), r"opset 99 of ai.onnx.*up to \d+"),
        (lambda m: setattr(m.graph.node[0], "op_type", "Warp"), "Warp.*custom"),
        (lambda m: setattr(m.graph.node[0], "domain", "acme"), r"custom operators.*acme\.Relu"),
        (lambda m: m.graph.node[0].input.__setitem__(0, "gone"), "'gone'.*export it again"),
        (lambda m: m.graph.node[0].input.__setitem__(0, "y"), "cycle"),
        (lambda m: m.graph.ClearField("output"), "no outputs"),
    ],
)
def test_a_model_that_cannot_load_is_refused_with_its_cause(tmp_path, edit, words):
    with pytest.raises(InputError, match=words) as refusal:
        checked(change(relu(tmp_path / "m.onnx"), edit))
    assert not any(noise in str(refusal.value) for noise in ("\n", "onnxruntime::", ".cc"))


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = node("Again", ["x"], ["y"], domain="own")
    opsets = [helper.make_opsetid("own", 1)]
    function = helper.make_function("own", "Again", ["x"], ["y"], [call], opsets)
    with pytest.raises(InputError, match="cycle"):
        describe_file(build(tmp_path, [call], [tensor("x", [1])], functions=[function]))


def moved(path, location):
    (path.parent / location).parent.mkdir(exist_ok=True)
    path.with_name("weights.bin").rename(path.parent / location)

    def point(model):
        for weight in model.graph.initializer:
            next(one for one in weight.external_data if one.key == "location").value = location

    return change(path, point)


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda path: external(path, all_tensors_to_one_file=False),
        lambda path: moved(external(path), "./data/all weights.bin"),
        lambda path: in_hub_cache(path.parent),
    ],
)
def test_external_weights_run_as_they_are_laid_out(tmp_path, lay_out):
    expected = checked(external(tmp_path / "plain" / "m.onnx")).outputs[0]["y"]
    trial = checked(lay_out(tmp_path / "other" / "m.onnx"))
    np.testing.assert_array_equal(trial.outputs[0]["y"], expected)


def test_the_hash_covers_external_weights(tmp_path):
    path = external(tmp_path / "m.onnx")
    before = describe_file(path)[0].sha256
    data = path.with_name("weights.bin")
    data.write_bytes(data.read_bytes()[::-1])
    assert describe_file(path)[0].sha256 != before


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data.unlink(), r"weights\.bin, which is missing"),
        (lambda data: data.write_bytes(data.read_bytes()[:-1]), "cut short: it has 2,047 of 2,048"),
        (lambda data: data.write_bytes(LFS_POINTER), r"weights\.bin, which is a Git LFS pointer"),
        (lambda data: moved(data.with_name("m.onnx"), "../w.bin"), "outside its folder"),
    ],
)
def test_bad_external_weights_are_named(tmp_path, spoil, words):
    path = external(tmp_path / "model" / "m.onnx")
    spoil(path.with_name("weights.bin"))
    with pytest.raises(InputError, match=words):
        describe_file(path)


def test_a_link_to_a_model_without_its_weights_points_to_the_real_one(tmp_path):
    (link := tmp_path / "link.onnx").symlink_to(path := external(tmp_path / "real" / "m.onnx"))
    with pytest.raises(InputError, match=f"Give the model as {path}"):
        describe_file(link)
