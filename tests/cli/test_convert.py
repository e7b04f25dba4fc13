"""What `bench convert` does before a converter is needed. tests/full runs the converters."""

import signal
import sys
from pathlib import Path

import pytest

from accelbench.errors import InputError
from accelbench.importers import sources

PADDLE_JSON = '{"base_code":{"magic":"pir"}}'
LFS = "version https://git-lfs.github.com/spec/v1\n"


def lay_out(folder, files):
    """Each a name, or a name and its content."""
    for file in files:
        name, content = (file, "x") if isinstance(file, str) else file
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize(
    ("files", "given", "found", "name"),
    [
        (
            [("inference.json", PADDLE_JSON), "inference.pdmodel", "inference.pdiparams", "a.json"],
            ".",
            ("inference.json", "inference.pdiparams"),
            "ocr",
        ),
        (
            ["a.pdmodel", "a.pdiparams", "b.pdmodel", "b.pdiparams"],
            "b.pdiparams",
            ("b.pdmodel", "b.pdiparams"),
            "b",
        ),
        (
            ["deploy.prototxt", "solver.prototxt", "train_val.prototxt", "alexnet.caffemodel"],
            ".",
            ("deploy.prototxt", "alexnet.caffemodel"),
            "alexnet",
        ),
    ],
)
def test_a_models_other_file_is_found(tmp_path, files, given, found, name):
    lay_out(tmp_path / "ocr", files)
    source = sources.find(tmp_path / "ocr" / given, None)
    assert ((source.graph.name, source.weights.name), source.name) == (found, name)


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        ([], "gone.pdmodel", "There is no"),
        (["notes.txt"], ".", "holds no model"),
        (["config.json"], "config.json", "not a model that can be converted"),
        (["a.onnx"], "a.onnx", "is ONNX already"),
        (["a.pdparams"], "a.pdparams", "paddle.jit.save"),
        (["a.pdmodel"], "a.pdmodel", "has no a.pdiparams"),
        (["a.pdmodel", "b.pdmodel", "b.pdiparams"], "a.pdmodel", "has no a.pdiparams"),
        (["a.caffemodel"], "a.caffemodel", "has no .prototxt"),
        (["a.pdmodel", "b.prototxt"], ".", "more than one model"),
        (["a.prototxt", "b.caffemodel", "c.caffemodel"], ".", "b.caffemodel, c.caffemodel"),
        (["a.prototxt", ("a.caffemodel", LFS)], "a.prototxt", "git lfs pull"),
        (["a.prototxt", ("a.caffemodel", "")], "a.prototxt", "is empty"),
        (["a.prototxt", "a.caffemodel/inside"], "a.prototxt", "is not a file"),
    ],
)
def test_what_is_not_one_whole_model_is_refused(tmp_path, files, given, words):
    lay_out(tmp_path, files)
    with pytest.raises(InputError, match=words):
        sources.find(tmp_path / given, None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.prototxt"], "Run: bench setup caffe2onnx"),
        (["b.pdmodel"], "Run: bench setup paddle2onnx"),
        (["b.pdmodel", "--python", sys.executable], "lacks paddle2onnx and paddlepaddle. Run: "),
        (["a.prototxt", "--python", "/bin/true"], "it is not a Python"),
        (["a.prototxt", "--weights", "gone"], "There is no gone"),
        (["a.prototxt", "-o", "taken.onnx"], "exists already"),
        (["a.prototxt", "-o", "link", "--force"], "is the source"),
        (["a.prototxt", "-o", "new/../a.caffemodel"], "is the source"),
        (["a.prototxt", "-o", "."], "is a folder"),
        (["a.prototxt", "-o", "taken.onnx/a.onnx"], "Cannot write in"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(bench, tmp_path, arguments, words):
    files = ["a.prototxt", "a.caffemodel", "b.pdmodel", "b.pdiparams", "taken.onnx"]
    lay_out(tmp_path, files)
    (tmp_path / "link").symlink_to("a.caffemodel")
    assert words in bench.refusal("convert", *arguments)
    assert {(tmp_path / name).read_text() for name in files} == {"x"}
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["taken.onnx"]


def test_a_caffe_model_given_for_onnx_gets_the_command_that_converts_it(bench, tmp_path):
    lay_out(tmp_path, ["my net.prototxt"])
    assert "a Caffe model. Convert it with `bench convert '" in bench.refusal(
        "inspect", "my net.prototxt"
    )


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_that_a_converter_starts_outlives_the_command(bench, tmp_path, ending):
    """With a stand-in that leaves a helper behind, in a session of its own."""
    script = f"""#!/bin/sh
        [ "$2" = versions ] && echo '{{"caffe2onnx": "0"}}' > "$3" && exit
        setsid sleep 902 &
        until [ -e {tmp_path}/go ]; do sleep 0.05; done
        echo "gave up"; exit 3
    """
    lay_out(tmp_path, ["a.prototxt", "a.caffemodel", ("python", script)])
    (tmp_path / "python").chmod(0o755)
    run = bench.start("convert", "a.prototxt", "--python", "./python")
    run.find("sleep 902")
    if ending:
        run.process.send_signal(ending)
    else:
        (tmp_path / "go").touch()
    run.finish({None: 2, signal.SIGKILL: -9}.get(ending, 130)).assert_nothing_is_left()
    assert ending or "exited with status 3: gave up" in run.stderr
    assert not (tmp_path / "a.onnx").exists()
    bench.refusal("convert", "a.prototxt", "--python", "/bin/true")
    assert list(Path(bench.env["ACCELBENCH_HOME"], "conversions").iterdir()) == []
