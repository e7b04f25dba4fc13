"""Each source through the real sampler, on replayed files and stand-in commands."""

import os
import random
import shutil
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from accelbench.job import PowerSettings
from accelbench.report import Channel
from accelbench.sensors import base, raspberry_pi
from accelbench.sensors import boards as known
from accelbench.sensors.base import Polled, Recording
from accelbench.sensors.poller import Poller
from accelbench.sensors.survey import Survey

from support import boards, sysfs
from support.runs import wait_until


@pytest.fixture
def survey(bench, monkeypatch):
    @contextmanager
    def opened(**settings):
        for name in ("ACCELBENCH_SYSROOT", "PATH"):
            monkeypatch.setenv(name, bench.env[name])
        with closing(Survey(PowerSettings(**settings))) as found:
            found.settle()
            yield found

    return opened


def readings(found):
    """Each value, or the reason for none."""
    return {one.name: one.reason or one.value for one in found.states() if one.has_hardware}


def test_every_entry_of_the_boards_data_is_whole():
    for board in known.known():
        assert bool(board.total) == bool(board.scope)
        inner = {rail for rails in board.contains.values() for rail in rails}
        assert not inner & set(board.total)


def test_a_total_with_a_rail_missing_is_null_and_not_a_smaller_sum(bench, survey):
    boards.ina3221(bench.sysroot, 0, VDD_GPU_SOC=10, VIN_SYS_5V0=5)
    with survey() as found:
        assert "needs the rail VDD_CPU_CV" in readings(found)["rails"]
        assert found.scored() is None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "no known board"),
        ({"rails": ["som", "INA226@1-0041"], "scope": "board"}, 7.5),
        ({"rails": ["SOM"]}, "set power.scope"),
        ({"rails": ["SOM", "ina226@1-0040"], "scope": "board"}, "twice"),
        ({"rails": ["SOMM"], "scope": "board"}, "Did you mean SOM"),
    ],
)
def test_unknown_rails_are_added_only_as_the_config_says(bench, survey, settings, expected):
    boards.chip(bench.sysroot, 7, "ina226", "1-0040", power1_input=5_000_000)
    boards.chip(bench.sysroot, 2, "ina226", "1-0041", power1_input=2_500_000)
    with survey(rail_names={"ina226@1-0040": "SOM"}, **settings) as found:
        seen = readings(found)
    assert (seen["rail:SOM"], seen["rail:ina226@1-0041"]) == (5, 2.5)
    assert expected in seen["rails"] if isinstance(expected, str) else seen["rails"] == expected


def test_the_config_overrides_a_boards_total_but_never_adds_a_rail_to_its_parent(bench, survey):
    boards.orin_nano(bench)
    with survey(rails=["VDD_CPU_GPU_CV", "VDD_SOC"], scope="soc") as found:
        assert readings(found)["rails"] == 4.5
    with survey(rails=["VDD_IN", "VDD_SOC"], scope="board") as found:
        assert "twice" in readings(found)["rails"]


def test_a_battery_counts_only_while_it_is_all_that_feeds_the_machine(bench, survey):
    boards.laptop(bench)
    with survey() as found:
        assert found.scored() == "battery"
        sysfs.put(bench.sysroot, "sys/class/power_supply/AC", online=1)
        wait_until(lambda: found.listen(0.1) or "plugged in" in str(readings(found)["battery"]), "")
        assert found.scored() is None


@pytest.mark.parametrize(
    ("folder", "files", "name", "words"),
    [
        (
            "sys/kernel/debug/rknpu",
            {"load": "NPU load:  Core0: 20000%, Core1:  0%,"},
            "load:npu0",
            "20000",
        ),
        ("sys/class/devfreq/fdab0000.npu", {"load": "100@1000000000Hz"}, "rockchip", "root"),
        (
            "sys/class/bm-tpu/bm-tpu0/device",
            {"npu_usage": "Please, set [Usage enable] to 1"},
            "load:tpu0",
            "echo 1",
        ),
        ("proc/bmsophon/card0", {"board_power": "N/A"}, "power:sophgo0", "no reading"),
        ("sys/class/hwmon/hwmon0", {"name": "ina260_u14", "power1_input": 0}, "rails", "0 W"),
        (
            "sys/class/hwmon/hwmon0",
            {"name": "x", "power1_input": 2**60},
            "rail:x",
            "cannot be right",
        ),
        ("sys/class/hwmon/hwmon0", {"name": "x", "energy1_input": 5}, "rail:x", "frozen"),
    ],
)
def test_a_reading_that_cannot_be_right_is_null(bench, survey, folder, files, name, words):
    sysfs.put(bench.sysroot, folder, **files)
    with survey() as found:
        assert words in readings(found)[name]


def test_a_tools_error_or_false_zero_is_null_with_a_remedy(bench, survey):
    boards.ascend(bench, watts="0.0")
    boards.tool(bench, "vcgencmd", 'echo "Can\'t open device file: /dev/vcio"')
    with survey() as found:
        seen = readings(found)
    assert "0 W" in seen["power:ascend4"]
    assert "group video" in seen["pi-pmic"]
    assert "group video" in seen["under-voltage:firmware"]


def test_an_apu_includes_the_cpu_and_a_sleeping_gpu_is_not_woken(bench, survey):
    boards.chip(bench.sysroot, 0, "amdgpu", power1_average=15_000_000, in1_label="vddnb")
    asleep = boards.chip(bench.sysroot, 1, "amdgpu", "0000:03:00.0", power1_input=0)
    sysfs.put(asleep, "device/power", runtime_status="suspended")
    sysfs.stall(asleep / "power1_input")
    with survey() as found:
        assert (found.scored(), readings(found)["power:amdgpu0"]) == ("power:amdgpu0", 15)
        assert "asleep" in readings(found)["power:amdgpu1"]


def test_a_flag_latched_before_the_run_is_not_held_against_it(bench, monkeypatch):
    boards.pi_5(bench)
    monkeypatch.setenv("PATH", bench.env["PATH"])
    monkeypatch.setattr(raspberry_pi, "TOOL_PERIOD_S", 0)
    sensors = raspberry_pi.discover_flags(bench.sysroot)

    def raised(bits):
        (bench.folder / "flags").write_text(f"throttled={bits}\n")
        return [sensor.channel.name for sensor in sensors if sensor.read()]

    assert raised("0x40000") == []
    assert raised("0x50000") == ["under-voltage:firmware"]
    assert raised("0x50000") == []
    assert raised("0x50005") == ["under-voltage:firmware", "throttle:firmware"]


def test_pressure_is_the_rise_of_its_total(bench, survey):
    file = sysfs.put(bench.sysroot, "proc/pressure", memory="") / "memory"
    line = "some avg10=99.00 avg60=0.31 avg300=0.07 total={:.0f}\nfull avg10=0.00 total=0"
    with sysfs.live(file, lambda: line.format(time.monotonic() * 250_000)), survey() as found:
        assert readings(found)["pressure:memory"] == pytest.approx(25, rel=0.2)


def test_a_zone_that_says_try_again_costs_no_other(bench, survey, monkeypatch):
    sysfs.thermal_zone(bench.sysroot, 0, "cpu", 45_000)
    sysfs.stall(pipe := sysfs.thermal_zone(bench.sysroot, 1, "cv0", 0))
    writer, real_open = os.open(pipe, os.O_RDWR), os.open
    monkeypatch.setattr(
        os, "open", lambda path, flags, *a, **k: real_open(path, flags | os.O_NONBLOCK, *a, **k)
    )
    with survey() as found:
        seen = readings(found)
    os.close(writer)
    assert seen["temperature:cpu"] == 45
    assert "temporarily unavailable" in seen["temperature:cv0"]


def test_a_chip_that_comes_back_under_another_number_is_read_again(bench, survey):
    chip = boards.chip(bench.sysroot, 3, "ina260_u14", power1_input=5_000_000)
    with survey() as found:

        def until(wanted):
            wait_until(
                lambda: found.move_on(0.1) or wanted in str(readings(found)["rails"]), wanted
            )

        shutil.rmtree(chip)
        until("has gone")
        boards.chip(bench.sysroot, 9, "ina260_u14", power1_input=6_000_000)
        until("6.0")


def test_a_quick_sensor_that_stalls_later_holds_up_no_other_and_reads_are_bounded():
    stop, is_free = threading.Event(), threading.Event()
    poller, counts, threads = Poller(stop), [0, 0, 0], [None] * 3
    is_free.set()

    def read(index):
        counts[index] += 1
        threads[index] = threading.get_ident()
        return float(index != 1 or is_free.wait())

    began = time.monotonic()
    for index in range(3):
        sensor = Polled(Channel(name=str(index), unit="C"), lambda index=index: read(index))
        threading.Thread(target=poller.admit, args=(sensor, Recording(sensor.channel))).start()
    try:
        wait_until(lambda: min(counts) and len(set(threads)) == 1, "one thread to read them all")
        is_free.clear()
        before = list(counts)
        wait_until(lambda: min(counts[0] - before[0], counts[2] - before[2]) >= 3, "the others")
        assert counts[1] <= before[1] + 1
        is_free.set()
        wait_until(lambda: counts[1] >= before[1] + 3, "it to be read again")
        assert max(counts) <= 2 * (time.monotonic() - began) + 2
    finally:
        stop.set()
        is_free.set()


def test_sampled_watts_do_not_keep_step_with_a_paced_load(monkeypatch):
    now_s, phases, stop = [100.0], [], threading.Event()

    def read():
        phases.append(now_s[0] * 10 % 1)
        if len(phases) == 500:
            stop.set()
        return 5.0

    clock = SimpleNamespace(
        monotonic=lambda: now_s[0],
        monotonic_ns=lambda: round(now_s[0] * 1e9),
        sleep=lambda seconds: now_s.__setitem__(0, now_s[0] + seconds),
    )
    monkeypatch.setattr(base, "time", clock)
    monkeypatch.setattr(base, "random", random.Random(1))
    sensor = Polled(Channel(name="rails", unit="W", scope="module"), read, 0.1)
    sensor.record(Recording(sensor.channel), stop)
    assert sum(phase < 0.3 for phase in phases) == pytest.approx(150, abs=30)
