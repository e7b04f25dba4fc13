"""The vendors' backends against their stand-ins, in this process."""

import functools
import gc
import importlib
import json
import threading
from contextlib import closing

import numpy as np
import pytest

from accelbench.backend_findings import Artifact, Built
from accelbench.backends import registry
from accelbench.backends.base import CannotRunError, Work
from accelbench.declaration import Declared
from accelbench.errors import InputError
from accelbench.report import ModelInput

from support import vendors
from support.vendors import IMAGENET, SUFFIXES, convert

EXACT, HALF, EIGHT_BITS, WRONG = 1e-5, 1e-2, 0.05, 0.2
NHWC = {"is_nhwc": True}
INT8 = {"dtype": "int8", "scaled": "tensor"}
NV12 = {"dtype": "uint8", "picture": "nv12", **IMAGENET}
RGB = {"dtype": "uint8", "picture": "rgb", **IMAGENET}
PIXELS = {"normalisation": "imagenet"}
LAYERS = """
ID   OpType           DataType Target InputShape     OutputShape Time(us) FullName
1    InputOperator    FLOAT16  CPU    \\             (1,3,6,10)  7        InputOperator:image
2    Conv             FLOAT16  NPU    (1,3,6,10)     (1,5,6,10)  40       Conv:first
3    Reshape          INT8     CPU    (1,5,6,10),(2) (1,300)     9        Reshape:flat
4    exMatMul         FLOAT16  NPU    (1,300)        (1,7)       20       MatMul:last
5    OutputOperator   FLOAT16  CPU    (1,7)          \\          3        OutputOperator:y
OpType           CallNumber   CPUTime(us)  NPUTime(us)
Conv             1            0            40
"""


@pytest.fixture(scope="module", autouse=True)
def stand_ins(tmp_path_factory):
    with vendors.in_this_process(vendors.build(tmp_path_factory.mktemp("libraries"))):
        yield


@pytest.fixture(autouse=True)
def nothing_stays_held(stand_ins):
    """One process reads every artifact in turn, on a board with little memory."""
    held = importlib.import_module("stand_in_chip").held
    held.clear()
    yield
    if held:
        gc.collect()
    assert not held


@pytest.fixture
def picture(tmp_path):
    return vendors.picture_model(tmp_path / "picture.onnx")


@pytest.fixture
def tokens(tmp_path):
    return vendors.token_model(tmp_path / "tokens.onnx")


class Trial:
    """A file in its backend, beside the ONNX model in ONNX Runtime."""

    def __init__(self, file, model, batch=1, **options):
        (vendor,) = (name for name, suffix in SUFFIXES.items() if file.suffix == f".{suffix}")
        self.backend = registry.open_backend(registry.choose(vendor, options, 1))
        self.source, self.batch = vendors.source_session(model.read_bytes()), batch
        self.work = Work(
            model=Artifact(path=str(file), files=[str(file)], sha256="", size_bytes=1),
            precision="fp32",
            feed=functools.partial(self.feed, 0),
            scratch=file.parent,
            tell=print,
            batch=batch,
            inputs=[
                ModelInput(**self._told(one, 1), batch_axis=0, values="")
                for one in self.source.get_inputs()
            ],
            outputs=[Declared(**self._told(one, "batch")) for one in self.source.get_outputs()],
            is_artifact=True,
        )

    @staticmethod
    def _told(tensor, batch):
        dtype = "int64" if "int64" in tensor.type else "float32"
        return {"name": tensor.name, "dtype": dtype, "shape": [batch, *tensor.shape[1:]]}

    def feed(self, seed):
        random, items = np.random.default_rng(seed), []
        for _ in range(self.batch):
            item = {
                one.name: random.integers(2000, size=one.shape)
                if one.dtype == "int64"
                else random.normal(size=one.shape).astype(one.dtype)
                for one in self.work.inputs
            }
            items.append(self.backend.as_received(self.work, item) or item)
        return {name: np.concatenate([item[name] for item in items]) for name in items[0]}

    def read(self):
        return self.backend.read_artifact(self.work)

    def session(self):
        return closing(self.backend.load(self.work))

    def error(self):
        """The worst of any output, relative to its size. Each call is made more than once."""
        with self.session() as session:
            errors = []
            for feed in map(self.feed, range(2)):
                call = session.bind(feed)
                call(), call()
                errors.append(self.compare(session.outputs(), feed))
            self.settings = session.findings().settings
        return max(errors)

    def compare(self, outputs, feed):
        names = [one.name for one in self.work.outputs]
        assert sorted(outputs) == sorted(names)
        errors = []
        for name, right in zip(names, self.source.run(names, feed), strict=True):
            assert (outputs[name].shape, outputs[name].dtype) == (right.shape, right.dtype)
            errors.append(
                np.linalg.norm(outputs[name].astype(float) - right) / np.linalg.norm(right)
            )
        return max(np.nan_to_num(errors, nan=np.inf))


@pytest.mark.parametrize("vendor", sorted(set(SUFFIXES) - {"sophgo"}))
def test_the_stages_of_a_call_move_the_inputs_compute_and_move_the_outputs(vendor, picture):
    trial = Trial(convert(vendor, picture), picture)
    with trial.session() as session:
        session.bind(first := trial.feed(0))()
        session.bind(second := trial.feed(1))
        gc.collect()
        stages = session.stages()
        stages.prepare(), stages.run()
        assert trial.compare(session.outputs(), first) < EXACT
        stages.read_back()
        assert trial.compare(session.outputs(), second) < EXACT
        assert stages.in_call


def test_a_runtime_that_moves_tensors_inside_its_call_has_no_stages(picture):
    trial = Trial(convert("sophgo", picture), picture)
    with trial.session() as session:
        session.bind(trial.feed(0))
        assert session.stages().run is None
        assert "inside its one call" in session.stages().why_not


def case(name, vendor, limit, image=None, features=None, scores=None, **options):
    ends = {"image": image or {}, "map": features or {}, "head/scores": scores or {}}
    return pytest.param(vendor, ends, options, limit, id=f"{vendor}-{name}")


FP16, BF16 = {"dtype": "float16"}, {"dtype": "bfloat16"}
PER_CHANNEL = {"dtype": "int32", "scaled": "channel", "aligned_to": 8}
CASES = [
    *(case("floats", vendor, EXACT) for vendor in SUFFIXES),
    case("narrow floats", "tensorrt", HALF, FP16, BF16, FP16),
    case("pixels", "tensorrt", EXACT, RGB | NHWC, **PIXELS),
    case("renamed", "ascend", HALF, FP16 | NHWC, {"name": "Conv_0:0:map"}, BF16 | {"name": "out"}),
    case("aipp rgb", "ascend", EXACT, RGB | NHWC, **PIXELS),
    case("aipp nv12", "ascend", 1e-4, NV12 | NHWC, **PIXELS),
    case(
        "aipp nv12 video",
        "ascend",
        1e-4,
        NV12 | NHWC | {"picture": "nv12_video"},
        yuv_range="video",
        **PIXELS,
    ),
    case("int8", "sophgo", EIGHT_BITS, INT8, INT8 | {"name": "map_Conv"}, INT8 | {"name": "z"}),
    case("narrow floats", "sophgo", HALF, BF16, FP16, BF16 | {"name": "head_scores_MatMul_f32"}),
    case("fused bgr", "sophgo", EXACT, RGB | {"picture": "bgr"}, swap_rb=1, **PIXELS),
    case(
        "nv12 to padded int32",
        "rdk",
        1e-3,
        NV12 | {"aligned_to": 16},
        PER_CHANNEL | NHWC,
        PER_CHANNEL | {"rank": 4},
        **PIXELS,
    ),
    case(
        "padded rgb less 128",
        "rdk",
        EXACT,
        RGB | NHWC | {"dtype": "int8", "aligned_to": 4, "mean": [1, 2, 3], "std": [50]},
        mean="1,2,3",
        std="50",
    ),
    case(
        "shifts and zero points",
        "rdk",
        EIGHT_BITS,
        {"dtype": "int16", "scaled": "shift", "aligned_to": 16},
        {"dtype": "int8", "scaled": "channel", "zero_point": -9, "aligned_to": 16},
        {"dtype": "int16", "scaled": "shift", "rank": 4, "is_nhwc": True, "aligned_to": 8},
    ),
    case("fp16", "rknn", HALF, FP16 | NHWC, FP16, FP16),
    case("bf16", "rknn", HALF, BF16 | NHWC, BF16, BF16),
    case(
        "int8",
        "rknn",
        EIGHT_BITS,
        INT8 | NHWC | {"zero_point": -14},
        INT8 | {"zero_point": 21},
        {"dtype": "int16", "scaled": "shift"},
    ),
    case("pixels", "rknn", HALF, RGB | NHWC | FP16, **PIXELS),
]


@pytest.mark.parametrize(("vendor", "ends", "options", "limit"), CASES)
def test_every_row_gets_the_models_outputs(picture, vendor, ends, options, limit):
    trial = Trial(convert(vendor, picture, ends, batch=3), picture, 3, **options)
    assert trial.read().batch == 3
    assert trial.error() < limit


@pytest.mark.parametrize(
    ("vendor", "dtype"),
    [("tensorrt", "int32"), ("ascend", "int64"), ("sophgo", "float32"), ("rknn", "int64")],
)
def test_whole_numbers_travel_in_the_files_own_type(tokens, vendor, dtype):
    ends = {"input_ids": {"dtype": dtype}, "best": {"dtype": dtype}}
    assert Trial(convert(vendor, tokens, ends, batch=2), tokens, 2).error() < EXACT


def test_tokens_that_the_files_type_would_change_are_refused(tokens):
    trial = Trial(convert("rdk", tokens, {"input_ids": {"dtype": "int8"}}), tokens)
    with pytest.raises(CannotRunError, match="input_ids do not fit the artifact's int8"):
        trial.error()


@pytest.mark.parametrize(
    ("vendor", "image", "options"),
    [
        ("rknn", RGB | NHWC | FP16, {}),
        ("rdk", NV12, {"normalisation": "unit"}),
        ("ascend", RGB | NHWC, PIXELS | {"swap_rb": 1}),
    ],
)
def test_options_that_differ_from_the_files_give_wrong_outputs(picture, vendor, image, options):
    assert Trial(convert(vendor, picture, {"image": image}), picture, **options).error() > WRONG


@pytest.mark.parametrize(
    ("vendor", "left_out"),
    [
        ("rdk", ("hbSysFlushMem", 1)),
        ("rdk", ("hbSysFlushMem", 2)),
        ("rdk", ("hbDNNWaitTaskDone", 0)),
        ("rknn", ("rknn_outputs_get", None)),
    ],
)
def test_the_stand_ins_notice_a_missing_flush_or_wait(picture, monkeypatch, vendor, left_out):
    api = importlib.import_module(f"accelbench.backends.vendors.{vendor}_api")
    call = api.call

    def all_but_one(function, *arguments):
        if (function, arguments[-1]) != left_out:
            call(function, *arguments)

    monkeypatch.setattr(api, "call", all_but_one)
    assert Trial(convert(vendor, picture), picture).error() > WRONG


def test_the_stand_in_driver_notices_a_stream_that_is_not_awaited(picture, monkeypatch):
    trial = Trial(convert("tensorrt", picture), picture)
    with trial.session() as session:
        monkeypatch.setattr(session.network._gpu.driver, "cuStreamSynchronize", lambda _: 0)
        session.bind(trial.feed(0))()
        assert trial.compare(session.outputs(), trial.feed(0)) > WRONG


@pytest.mark.parametrize("vendor", ["ascend", "sophgo", "rdk", "rknn"])
def test_a_call_copies_its_own_inputs_in_each_time(picture, vendor):
    trial = Trial(convert(vendor, picture, {"image": FP16}), picture)
    with trial.session() as session:
        calls = [session.bind(trial.feed(seed)) for seed in range(3)]
        for seed in (2, 0, 1, 0):
            calls[seed]()
            assert trial.compare(session.outputs(), trial.feed(seed)) < HALF


@pytest.mark.parametrize("vendor", ["tensorrt", "rdk", "rknn"])
def test_streams_call_from_threads_of_their_own(picture, vendor):
    trial = Trial(convert(vendor, picture), picture)
    with trial.session() as first, trial.session() as second:
        for seed, session in enumerate((first, second)):
            call = session.bind(trial.feed(seed))
            thread = threading.Thread(target=lambda call=call: [call() for _ in range(40)])
            thread.start()
            thread.join()
        assert trial.compare(first.outputs(), trial.feed(0)) < EXACT
        assert trial.compare(second.outputs(), trial.feed(1)) < EXACT


@pytest.mark.parametrize("vendor", SUFFIXES)
def test_one_failed_call_among_good_ones_is_not_timed_as_good(picture, vendor):
    with pytest.raises(RuntimeError, match=r"failed|bmrt_launch_tensor_ex"):
        Trial(convert(vendor, picture, fails_in_call=1), picture).error()


@pytest.mark.parametrize("vendor", SUFFIXES)
def test_a_file_that_does_not_load_says_why(picture, vendor):
    def reason(file):
        trial = Trial(file, picture)
        with pytest.raises((CannotRunError, MemoryError)) as caught:
            trial.read()
        return trial.backend.failure(caught.value)

    assert reason(convert(vendor, picture, is_too_large=True)).kind == "oom"
    file = convert(vendor, picture)
    for content in (file.read_bytes()[:-9], picture.read_bytes(), b"\0"):
        file.write_bytes(content)
        assert reason(file).detail.startswith("it is damaged, or for another chip")


@pytest.mark.parametrize(
    ("vendor", "ends", "header", "words"),
    [
        ("tensorrt", {"map": {"is_tiled": True}}, {}, "laid out as CHW32"),
        ("tensorrt", {"map": {"dtype": "float8"}}, {}, "has the type FP8"),
        ("tensorrt", {}, {"shape_tensor": "image"}, "holds a shape"),
        ("tensorrt", {}, {"sized_by_data": "map"}, "the data decide the size of map"),
        ("ascend", {"map": {"is_tiled": True}}, {}, "tiled format 29"),
        ("ascend", {}, {"profiles": [[1, 4]]}, "once for each batch"),
        ("ascend", {"image": RGB | NHWC}, {"has_dynamic_aipp": True}, "use static"),
        ("sophgo", {"map": {"dtype": "int16"}}, {}, "has the type BM_INT16"),
        ("sophgo", {}, {"networks": 2}, "holds 2 networks"),
        ("rdk", {}, {"networks": 2}, "holds 2 networks"),
        ("rknn", {"map": {"is_tiled": True}}, {}, "is tiled"),
    ],
)
def test_what_a_backend_cannot_exchange_is_named(picture, vendor, ends, header, words):
    with pytest.raises(CannotRunError, match=words):
        Trial(convert(vendor, picture, ends, **header), picture).error()


@pytest.mark.parametrize("vendor", SUFFIXES)
def test_another_models_file_is_refused(picture, tokens, vendor):
    file = convert(vendor, tokens, {"input_ids": {"dtype": "int32"}, "best": {"dtype": "int32"}})
    with pytest.raises(InputError, match=r"has the inputs .*bias .* model has image \(\?x3x6x10\)"):
        Trial(file, picture).read()


@pytest.mark.parametrize(
    ("vendor", "ends", "words"),
    [
        ("rdk", {"image": NV12}, "needs a normalisation"),
        ("sophgo", {"image": RGB}, "needs a normalisation"),
        ("tensorrt", {"map": {"dtype": "int8"}}, "as int8 with no scale"),
    ],
)
def test_integers_with_no_known_meaning_are_refused(picture, vendor, ends, words):
    with pytest.raises(InputError, match=words):
        Trial(convert(vendor, picture, ends), picture).read()


def test_only_quantities_in_8_bits_tell_the_precision(picture):
    def precision(ends, **options):
        return Trial(convert("sophgo", picture, ends), picture, **options).read().precision

    assert precision({"map": INT8}) == precision({"image": INT8}) == "int8"
    assert precision({"map": FP16}) is precision({"image": RGB}, **PIXELS) is None


def test_the_settings_say_how_each_tensor_was_exchanged(picture):
    scores = INT8 | {"name": "out", "scales": [0.25], "zero_points": [3], "scaled": None}
    ends = {"image": NV12, "map": PER_CHANNEL | NHWC, "head/scores": scores}
    trial = Trial(convert("rdk", picture, ends), picture, **PIXELS)
    trial.error()
    assert trial.settings["of_artifact"] == "b1.bin"
    assert trial.settings["input image"] == (
        "image (1x3x6x10), NV12 (BT.601, full range), "
        "pixels for mean 123.675,116.28,103.53 and std 58.395,57.12,57.375"
    )
    assert trial.settings["output map"] == (
        "map (1x6x10x5), int32, NHWC, padded (1x6x10x8), a scale for each of axis 3"
    )
    assert trial.settings["output head/scores"] == (
        "out (1x7), int8, scale 0.25 and zero point 3, matched by order"
    )


def test_an_engine_serves_each_batch_from_a_profile_that_takes_it(picture):
    file = convert("tensorrt", picture, profiles=[[1, 2], [4, 8]])
    assert Trial(file, picture).read() == Built()
    for batch, profile in ((2, "0"), (5, "1")):
        trial = Trial(file, picture, batch)
        assert trial.error() < EXACT
        assert trial.settings["profile"] == profile
    with pytest.raises(CannotRunError, match=r"no profile takes image \(3x3x6x10\)") as caught:
        Trial(file, picture, 3).error()
    assert caught.value.reason.kind == "shape"
    assert Trial(convert("tensorrt", picture, profiles=[[4, 4]]), picture).read().batch == 4


def test_rockchips_table_of_layers_gives_the_precision_and_the_placement(picture):
    trial = Trial(convert("rknn", picture, {"image": FP16 | NHWC}, layers=LAYERS), picture)
    assert trial.read().precision == "fp16"
    found = trial.backend.examine(trial.work)
    assert found.operators == {"Conv": 1, "Reshape": 1, "exMatMul": 1}
    assert (found.placement.partitions, found.placement.device_nodes) == (2, 2)
    assert found.placement.cpu_nodes == ["Reshape:flat (Reshape)"]
    assert found.settings["device_memory"].startswith("3.0 MB")
    assert "converts" not in found.settings["call"]

    trial = Trial(convert("rknn", picture, {"image": INT8 | NHWC}), picture)
    found = trial.backend.examine(trial.work)
    assert (trial.read().precision, found.placement) == ("int8", None)
    assert "converts inputs to the NPU's type, and is timed" in found.settings["call"]


def test_a_core_mask_reaches_the_npu_or_is_refused(picture):
    file = convert("rknn", picture, core_mask=7)
    assert Trial(file, picture, core_mask="0_1_2").error() < EXACT
    with pytest.raises(InputError, match="does not take that core_mask"):
        Trial(file, picture, core_mask="2").read()


def test_an_ascend_module_copies_within_the_device(picture, monkeypatch):
    monkeypatch.setenv("STAND_IN_ACL_RUN_MODE", "0")
    trial = Trial(convert("ascend", picture), picture)
    assert trial.error() < EXACT
    assert trial.settings["run_mode"] == "device"
    assert trial.settings["device_memory"].startswith("3.0 MB")


def identify(vendor, **options):
    return registry.open_backend(registry.choose(vendor, options, 1)).identify()


def test_each_names_its_version_and_the_hardware_whose_sensors_count(tmp_path, monkeypatch):
    printed = {
        "npu-smi info -l": "NPU ID : 4\nNPU ID : 6\n",
        "npu-smi info -m": "\t4  0  0  Ascend 310P3\n\t4  1  -  Mcu\n\t6  0  1  Ascend 310P3\n",
    }
    monkeypatch.setenv("ACCELBENCH_SYSROOT", str(tmp_path / "bare"))
    (tmp_path / "bare").mkdir()
    found = {vendor: identify(vendor) for vendor in SUFFIXES}
    assert {vendor: (one.version, one.hardware) for vendor, one in found.items()} == {
        "tensorrt": ("10.3.0", "cuda:0"),
        "ascend": ("1.12.0", None),
        "sophgo": ("3.10.7", None),
        "rdk": ("1.24.5", None),
        "rknn": ("2.3.2", None),
    }
    monkeypatch.setenv("ACCELBENCH_SYSROOT", str(tmp_path))
    (tmp_path / "proc/bmsophon/card2/bmsophon0").mkdir(parents=True)
    (tmp_path / "accelbench-tools.json").write_text(json.dumps(printed))
    assert identify("sophgo").hardware == "sophgo2"
    assert [identify("ascend", device_id=n).hardware for n in (0, 1)] == ["ascend4", "ascend6"]
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1")
    assert identify("ascend").hardware == "ascend6"


@pytest.mark.parametrize(
    ("vendor", "options", "variable", "words"),
    [
        ("tensorrt", {"device_id": 3}, None, "cannot use GPU 3: .*CUDA_ERROR_INVALID_DEVICE"),
        ("ascend", {"device_id": 3}, None, "cannot use device 3"),
        ("sophgo", {"device_id": 3}, None, "SAIL finds 1"),
        ("sophgo", {}, "STAND_IN_SAIL_HAS_NO_DRIVER", "SAIL finds 0"),
        ("rdk", {}, "STAND_IN_DNN_VERSION", "libdnn 1.x, as on the RDK X5, and this is 3.7"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(monkeypatch, vendor, options, variable, words):
    if variable:
        monkeypatch.setenv(variable, "3.7")
    with pytest.raises(InputError, match=words):
        identify(vendor, **options)


def test_a_tensorrt_from_before_calls_by_name_is_refused(monkeypatch):
    monkeypatch.delattr(importlib.import_module("tensorrt").IExecutionContext, "execute_async_v3")
    with pytest.raises(InputError, match="too old"):
        identify("tensorrt")
