"""The commands that only look: env and inspect."""

import json
import time

import pytest

from support import models, sysfs
from support.runners import FAULTY
from support.runs import python_meter


def sensors(run):
    return {sensor["name"]: sensor for sensor in json.loads(run.stdout)["sensors"]}


def test_env_says_why_each_sensor_has_no_reading(bench):
    found = sensors(bench("env", "--json"))
    assert {"rapl", "nvml", "temperature", "clock"} <= found.keys()
    assert all(sensor["reason"] for sensor in found.values() if sensor["value"] is None)
    shown = bench("env").stdout
    assert "onnxruntime" in shown and "--power-command" in shown
    assert "not yet on real hardware" in shown


@pytest.mark.slow
def test_env_blames_only_the_vendors_runtime_that_crashes(bench):
    (bench.folder / "tensorrt.py").write_text("import os; print('no driver'); os._exit(9)")
    bench.env["PYTHONPATH"] += f":{bench.folder}"
    found = {one["name"]: one for one in json.loads(bench("env", "--json").stdout)["backends"]}
    assert "cannot run tensorrt" in found["tensorrt"]["reason"]
    assert "sophgo is not installed" in found["sophgo"]["reason"]


@pytest.mark.slow
def test_env_starts_the_runners_that_the_config_names(bench):
    (script := bench.folder / "mine").write_text(f'#!/bin/sh\nexec {FAULTY} "$@"\n')
    script.chmod(0o755)
    config = {
        "runners": {"npu": "./mine", "gone": "./absent"},
        "defaults": {"backend": "runner", "options": {"command": "./mine password=hunter2"}},
    }
    (bench.folder / "lab.json").write_text(json.dumps(config))
    run = bench("env", "--config", "lab.json", "--json")
    backends = json.loads(run.stdout)["backends"]
    found = {one["runner"]: one for one in backends if one["name"] == "runner"}
    assert found.keys() == {"default", "npu", "gone"}
    assert found["npu"]["version"] and found["npu"]["reason"] is found["default"]["reason"] is None
    assert "no runner at ./absent" in found["gone"]["reason"]
    assert "hunter2" not in run.stdout


def test_env_reads_a_replayed_board(bench):
    sysfs.put(bench.sysroot, "sys/firmware/devicetree/base", model="Test Board 5\0")
    sysfs.thermal_zone(bench.sysroot, 0, "cpu-thermal", 54_300)
    sysfs.stall(sysfs.thermal_zone(bench.sysroot, 1, "cpu-thermal", 0))
    sysfs.cpu_policy(bench.sysroot, 0, 1_500_000, 2_400_000, scaling_governor="ondemand")
    counter = sysfs.rapl_zone(bench.sysroot, range_uj=10**15)
    with sysfs.live(counter, lambda: int(time.monotonic() * 12e6)):
        run = bench("env", "--json")
    found, environment = sensors(run), json.loads(run.stdout)
    assert environment["device"]["name"] == "Test Board 5"
    assert environment["device"]["governors"] == ["ondemand"]
    assert environment["scored_power"] == "rapl:package"
    assert found["rapl:package"]["value"] == pytest.approx(12, rel=0.05)
    assert found["temperature:cpu-thermal"]["value"] == 54.3
    assert found["temperature:cpu-thermal#2"]["reason"].startswith("it does not answer")
    assert found["clock:policy0"]["value"] == 1500


@pytest.mark.slow
@pytest.mark.parametrize(
    ("queries", "channels"),
    [
        ("energy,power,memory,processes", {"nvml:gpu0", "nvml:gpu0:sampled", "vram:gpu0"}),
        ("power,memory,processes", {"nvml:gpu0", "vram:gpu0"}),
        ("power,processes", {"nvml:gpu0"}),
        ("", set()),
    ],
    ids=["counter", "no counter", "unified memory", "refuses everything"],
)
def test_env_takes_what_a_gpu_supports(bench, queries, channels):
    bench.use_gpu(queries)
    found = sensors(bench("env", "--json"))
    assert {name for name in found if "gpu0" in name} == channels
    if channels:
        assert found["nvml:gpu0"]["value"] == pytest.approx(150, rel=0.05)
    else:
        assert "no GPU that gives readings" in found["nvml"]["reason"]


@pytest.mark.slow
def test_env_without_a_stand_in_uses_the_real_nvidia_binding(bench):
    del bench.env["PYTHONPATH"]
    gpus = {name: one for name, one in sensors(bench("env", "--json")).items() if "nvml" in name}
    assert gpus
    assert all(one["value"] or "NVIDIA driver" in one["reason"] for one in gpus.values())


def test_env_tries_a_meter_through_stages_that_would_buffer(bench):
    meter = python_meter("'P:4.25'") + " | grep P | sed s/P/Q/ | cut -d: -f2"
    assert (
        sensors(bench("env", "--json", "--power-command", meter))["power-command"]["value"] == 4.25
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("meter", "words"),
    [
        ("echo 5", "must keep printing"),
        ("sleep 600", "buffered"),
        ("while :; do echo '230\n5'; sleep 0.2; done | cat", "5 and 230 at once"),
    ],
)
def test_env_says_what_is_wrong_with_a_meter(bench, meter, words):
    run = bench.start("env", "--json", "--power-command", meter)
    if meter != "echo 5":
        run.find("guard.py")
    assert words in sensors(run.finish())["power-command"]["reason"]
    run.assert_nothing_is_left()


def test_inspect_shows_free_sizes(bench, tmp_path):
    shown = bench("inspect", models.any_size(tmp_path / "free.onnx")).stdout
    assert "image: float32 [batch, 3, height, width]" in shown
    assert "Conv 1" in shown
