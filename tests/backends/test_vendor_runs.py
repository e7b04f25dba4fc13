"""`bench run --artifact` through each vendor's backend, against its stand-in."""

import hashlib
import json

import pytest

from support import vendors
from support.runs import QUICK
from support.vendors import IMAGENET, SUFFIXES, convert

INT8 = {"dtype": "int8", "scaled": "tensor"}
NV12 = {"dtype": "uint8", "picture": "nv12", **IMAGENET}
PADDED = {"dtype": "int32", "scaled": "channel", "aligned_to": 8, "is_nhwc": True}
PIXELS = ("--option", "normalisation=imagenet")
# By backend: the file's ends, the flags that it needs, and the precision that it then counts as.
RUNS = {
    "rdk": ({"image": NV12 | {"aligned_to": 16}, "map": PADDED}, PIXELS, "int8"),
    "tensorrt": ({"image": {"dtype": "float16"}}, ("--streams", "2"), "fp16"),
    "ascend": ({"image": NV12 | {"is_nhwc": True}, "map": {"name": "Conv:0:map"}}, PIXELS, "fp16"),
    "sophgo": ({"image": INT8, "map": INT8 | {"name": "map_Conv"}}, (), "int8"),
    "rknn": ({"image": INT8 | {"is_nhwc": True}, "map": INT8 | {"zero_point": 9}}, (), "int8"),
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return vendors.build(tmp_path_factory.mktemp("libraries"))


@pytest.fixture
def board(bench, libraries):
    vendors.install(bench, libraries)
    return bench


@pytest.fixture
def picture(tmp_path):
    return vendors.picture_model(tmp_path / "picture.onnx")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def flat(text):
    return " ".join(text.split())


def assert_is_measured_and_marked(run, vendor, precision):
    assert (run.result["backend"]["name"], run.result["backend"]["precision"]) == (
        vendor,
        precision,
    )
    assert {"untried_backend", "device_memory_unseen"} <= run.warnings()
    assert "not yet run on hardware" in flat(run.stdout)
    for batch in (one for one in run.result["batches"] if one["status"] == "ok"):
        assert (batch["check"]["passed"], batch["vram_mb"]) == (True, None)


def test_an_nv12_file_is_measured_checked_and_marked_as_untried(board, picture):
    ends, flags, precision = RUNS["rdk"]
    given = ("--artifact", convert("rdk", picture, ends), "--precision", precision)
    run = board.run(picture, "--backend", "rdk", *given, *flags)
    assert run.outcomes() == ["ok"]
    assert_is_measured_and_marked(run, "rdk", precision)
    assert "NV12" in run.result["disclosure"]["settings"]["input image"]


@pytest.mark.slow
@pytest.mark.parametrize("vendor", RUNS)
def test_each_batch_is_measured_from_its_own_file(board, picture, vendor):
    ends, flags, precision = RUNS[vendor]
    files = [convert(vendor, picture, ends, batch=batch) for batch in (1, 4)]
    (damaged := picture.with_name(f"cut.{SUFFIXES[vendor]}")).write_bytes(
        files[0].read_bytes()[:-9]
    )
    given = [word for file in (*files, damaged) for word in ("--artifact", file)]
    declared = () if vendor in ("sophgo", "rknn") else ("--precision", precision)
    flags = ("--backend", vendor, *given, *declared, *flags, "--repeats", "1")
    run = board.run(picture, *flags, batches="1,2,4")
    assert (run.outcomes(), run.outcomes("repeats")) == (["ok", "shape", "ok"], ["ok"])
    assert f"{damaged.name} did not load: it is damaged" in flat(run.stderr)
    assert_is_measured_and_marked(run, vendor, precision)
    told = run.result["disclosure"]["artifacts"]
    assert [(one["sha256"], one["source_sha256"]) for one in told] == [
        (sha256(file), sha256(picture)) for file in files
    ]


@pytest.mark.slow
def test_an_official_model_stays_official_unless_it_is_fed_pixels(board):
    source = board("fetch", "mobilenetv2").stdout.split()[-1]
    (model := board.folder / "copy.onnx").symlink_to(source)

    def measure(image, *flags):
        file = convert(
            "rknn", model, {"pixel_values": {"dtype": "float16", "is_nhwc": True} | image}
        )
        flags = ("--backend", "rknn", "--artifact", file, "--precision", "fp16", *flags, *QUICK)
        run = board("run", "--models", "mobilenetv2", *flags)
        board.verify(run)
        assert run.outcomes() == ["ok", *["shape"] * 6]
        return run.result["unofficial_reasons"]

    assert measure({}) == ["windows shorter than 2 s", "fewer than 5 repeats"]
    assert "not an official model" in measure({"picture": "rgb", **IMAGENET}, *PIXELS)


@pytest.mark.slow
def test_an_engine_skips_only_the_batches_outside_its_profiles(board, picture):
    file = convert("tensorrt", picture, profiles=[[2, 4]])
    flags = ("--backend", "tensorrt", "--artifact", file, "--precision", "fp32", "--strict")
    assert board.run(picture, *flags, batches="1,2,4,8").outcomes() == [
        "shape",
        "ok",
        "ok",
        "shape",
    ]


@pytest.mark.slow
def test_a_launch_that_sail_only_logs_as_failed_is_not_scored(board, picture):
    file = convert("sophgo", picture, fails_in_call=20)
    flags = ("--backend", "sophgo", "--artifact", file, "--precision", "fp32")
    run = board.run(picture, *flags, code=1)
    assert "bmrt_launch_tensor_ex() err" in run.result["batches"][0]["reason"]["detail"]


@pytest.mark.slow
def test_a_wrong_normalisation_fails_the_check(board, picture):
    file = convert("rdk", picture, {"image": NV12})
    flags = ("--artifact", file, "--precision", "int8", "--option", "normalisation=unit")
    assert board.run(picture, "--backend", "rdk", *flags, code=1).outcomes() == ["wrong_output"]


@pytest.mark.slow
def test_a_wrong_file_gets_one_line(board, picture):
    def last_line(file, code):
        flags = ("--backend", "ascend", "--artifact", file, "--precision", "fp16", *QUICK)
        run = board("run", "--models", picture, "--batches", "1", *flags, code=code)
        return run.stderr.splitlines()[-1] if code == 2 else run.result["batches"][0]["reason"]

    other = convert("ascend", vendors.token_model(picture.with_name("tokens.onnx")))
    assert "Give --models the ONNX file that it was converted from" in last_line(other, 2)
    file = convert("ascend", picture, {"image": NV12 | {"is_nhwc": True}})
    assert "--option normalisation=imagenet" in last_line(file, 2)
    assert "Give --backend rknn" in last_line(convert("rknn", picture), 2)
    file.write_bytes(picture.read_bytes())
    assert "b1.om did not load: it is damaged" in last_line(file, 2)


@pytest.mark.slow
def test_env_marks_each_as_not_run_on_hardware_and_says_how_to_install_it(bench, libraries):
    def states():
        found = json.loads(bench("env", "--json").stdout)
        untried = {label.partition(":")[0] for label in found["backends_not_run_on_real_hardware"]}
        assert untried >= set(SUFFIXES)
        return [one for one in found["backends"] if one["name"] in SUFFIXES]

    assert [f"{one['name']} is not installed. " in one["reason"] for one in states()] == [True] * 5
    vendors.install(bench, libraries)
    assert [(one["reason"], bool(one["version"])) for one in states()] == [(None, True)] * 5
    marked = flat(bench("env").stdout).partition("Not yet run on real hardware:")[2]
    assert all(f"{vendor} on " in marked for vendor in SUFFIXES)


@pytest.mark.slow
def test_a_file_that_strict_refuses_costs_no_other_its_repeats_or_its_placement(board, picture):
    table = "1 Conv FLOAT16 NPU 40 Conv:first\n2 Reshape FLOAT16 {} 9 Reshape:flat\n"
    one, four = (
        convert("rknn", picture, batch=batch, layers=table.format(target))
        for batch, target in ((1, "NPU"), (4, "CPU"))
    )
    flags = ("--backend", "rknn", "--artifact", f"{one},{four}", "--strict", "--repeats", "1")
    run = board.run(picture, *flags, batches="1,4")
    assert (run.outcomes(), run.outcomes("repeats")) == (["ok", "unsupported"], ["ok"])
    told = run.result["disclosure"]
    assert (told["settings"]["of_artifact"], told["placement"]["cpu_nodes"]) == (one.name, [])
