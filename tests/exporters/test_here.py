"""`bench convert --to`, where the converter is installed. tests/full has the real ones."""

import hashlib
import json
import shlex
import signal
from pathlib import Path

import pytest

from accelbench import artifacts
from accelbench.protocol import LONGEST_NOTES

from support.convnet import convnet, photos


def made(done, index=0):
    return json.loads(Path(done["artifacts"][index]["output"]).read_text())


def test_each_batch_gets_a_file_with_notes_that_a_run_discloses_whole(desk):
    desk.install()
    source = Path("net.onnx").read_bytes()
    done = desk("net.onnx", "--to", "sophgo", "--chip", "BM1688", "--batches", "3,1")
    files = [Path(f"net-bm1688-fp16/net-b{batch}.bmodel") for batch in (1, 3)]
    assert shlex.split(done["run_command"]) == [
        *("bench", "run", "--models", "net.onnx", "--backend", "sophgo", "--precision", "fp16"),
        *("--artifact", str(files[0]), "--artifact", str(files[1])),
    ]
    assert made(done, 1)["model_transform.py"]["input_shapes"] == [[3, 3, 16, 16]]
    assert made(done, 1)["model_deploy.py"]["chip"] == "bm1688"
    assert Path("net.onnx").read_bytes() == source
    for file, one, spec in zip(files, done["artifacts"], artifacts.specs(files, []), strict=True):
        assert one["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
        assert (one["check"], list(one["null_reasons"])) == (None, ["check"])
        notes = Path(f"{file}.notes.txt").read_text()
        assert spec.notes == notes.strip()
        assert LONGEST_NOTES - 2000 < len(notes) <= LONGEST_NOTES
        told = ("tpu-mlir", "v1.30.2", one["sha256"], hashlib.sha256(source).hexdigest())
        assert all(words in notes for words in (*told, *one["commands"]))
        assert notes.endswith("detail\nall done\n")


def test_a_file_comes_from_the_cache_until_anything_that_decides_it_changes(desk):
    desk.install("trtexec")

    def is_cached():
        done = desk("net.onnx", "--to", "tensorrt", "--precision", "fp32", "--force")
        return done["artifacts"][0]["cached"]

    assert (is_cached(), is_cached(), desk.calls) == (False, True, ["trtexec"])
    desk.set("TENSORRT", "110100")
    assert not is_cached()
    desk.set("CUDA_VISIBLE_DEVICES", "3")
    assert not is_cached()
    convnet(Path("net.onnx"), opset=16)
    assert not is_cached()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "version", "precision", "switches"),
    [
        ("8502", "8.5.2", "fp16", {"fp16", "buildOnly"}),
        ("8602", "8.6.2", "int8", {"int8", "skipInference"}),
        ("100300", "10.3.0", "fp32", {"noTF32", "skipInference"}),
        ("110100", "11.1.0", "int8", {"stronglyTyped", "skipInference"}),
    ],
)
def test_each_release_of_tensorrt_gets_its_own_flags(desk, number, version, precision, switches):
    desk.install("trtexec")
    desk.set("TENSORRT", number)
    done = desk("net.onnx", "--to", "tensorrt", "--precision", precision)
    assert done["version"] == version
    assert {key for key, value in made(done)["trtexec"].items() if value is True} == switches


@pytest.mark.parametrize(
    ("vendor", "version", "calls"),
    [
        ("ascend", "8.5.0", ["amct_onnx", "atc"]),
        (
            "sophgo",
            "v1.30.2-20260801",
            ["model_transform.py", "run_calibration.py", "model_deploy.py"],
        ),
    ],
)
def test_int8_is_calibrated_on_whole_batches_and_says_on_what(desk, vendor, version, calls):
    desk.install()
    flags = ("--precision", "int8", "--batches", "4", "--inputs", photos(Path("real.npz"), 15))
    done = desk("net.onnx", "--to", vendor, *flags)
    assert (done["version"], desk.calls) == (version, calls)
    assert done["calibration"] == "calibrated on 10 items of --inputs, other than those checked"
    assert done["calibration"] in Path(done["artifacts"][0]["output"] + ".notes.txt").read_text()
    assert "--inputs real.npz" in done["run_command"]


def test_a_converter_that_lacks_a_part_leaves_a_folder_to_carry(desk):
    desk.install("atc")
    done = desk("net.onnx", "--to", "ascend", "--precision", "int8")
    assert (desk.calls, done["null_reasons"]["version"]) == ([], "amct_onnx is not installed")
    assert Path(done["script"]).is_file()


def test_a_failure_costs_its_batch_alone_and_leaves_its_log(desk):
    desk.install("trtexec")
    desk.set("FAULT", "batch 2")
    flags = ("net.onnx", "--to", "tensorrt", "--precision", "fp32", "-o", "out")
    done = desk(*flags, "--batches", "1,2,3", code=1)
    assert [one["output"] for one in done["artifacts"]] == [
        "out/net-b1.plan",
        None,
        "out/net-b3.plan",
    ]
    assert done["artifacts"][1]["null_reasons"]["output"] == (
        "No importer registered for op: Det. Its log is out/net-b2.plan.failure.log"
    )
    assert Path("out/net-b2.plan.failure.log").read_text().endswith("op: Det\n&&&& FAILED\n")
    assert "b2" not in done["run_command"]


def test_a_converter_that_succeeds_and_writes_nothing_has_failed(desk):
    desk.install("atc")
    desk.set("FAULT", "silent")
    shown = desk.show("net.onnx", "--to", "ascend", "-o", "out", code=1)
    assert "atc ended, and wrote no model*.om" in shown
    assert "bench run" not in shown
    assert Path("out/net-b1.om.failure.log").read_text().startswith("working in .\n")


@pytest.mark.slow
def test_pixels_are_calibrated_and_simulated_as_pixels(desk):
    desk.install_rknn()
    flags = ("--precision", "int8", "--batches", "2", "--option", "normalisation=imagenet")
    done = desk("net.onnx", "--to", "rknn", *flags)
    shape, least, most = made(done)["calibration"]
    assert shape == [10, 2, 3, 16, 16]
    assert 0 <= least < 64 < 192 < most <= 255
    assert done["artifacts"][0]["check"]["tolerance_used"] < 0.001
    assert "--option normalisation=imagenet" in done["run_command"]


def test_a_file_whose_simulated_answers_are_wrong_is_not_saved(desk):
    desk.install_rknn()
    desk.set("FAULT", "rows swapped")
    before = desk.files()
    for _ in ("made", "from the cache"):
        shown = desk.show("net.onnx", "--to", "rknn", "--batches", "2", code=1)
        assert "WRONG ANSWERS in the simulator" in shown
    assert desk.files() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "code", "key", "words"),
    [
        ("no simulator", 0, "check", "the simulator failed: it did not start"),
        ("all", 1, "output", "load_onnx: Det is not supported. Its log is"),
    ],
)
def test_what_rockchips_toolkit_could_not_do_is_said(desk, fault, code, key, words):
    desk.install_rknn()
    desk.set("FAULT", fault)
    (only,) = desk("net.onnx", "--to", "rknn", code=code)["artifacts"]
    assert only["check"] is None
    assert words in only["null_reasons"][key]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_nothing_that_a_converter_starts_outlives_the_command(bench, tmp_path, ending, code):
    (script := tmp_path / "bin" / "atc").parent.mkdir()
    script.write_text("#!/bin/sh\nsetsid sleep 903 &\nsleep 904\n")
    script.chmod(0o755)
    bench.env["PATH"] = f"{script.parent}:{bench.env['PATH']}"
    run = bench.start("convert", convnet(tmp_path / "net.onnx"), "--to", "ascend", "-o", "out")
    run.find("sleep 903")
    run.process.send_signal(ending)
    run.finish(code).assert_nothing_is_left()
    assert not (tmp_path / "out").exists()
    assert ending == signal.SIGKILL or not list(tmp_path.rglob("*partial*"))
