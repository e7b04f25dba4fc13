import os

import pytest

from accelbench.host import files
from accelbench.sensors import cpufreq, rapl, thermal
from accelbench.sensors.base import SensorError

from support import sysfs


def by_name(sensors):
    return {sensor.channel.name: sensor for sensor in sensors}


def joules_after(root, gains_uj):
    sensors = by_name(rapl.discover(root))
    for sensor in sensors.values():
        sensor.read()
    for counter, gain in gains_uj.items():
        counter.write_text(str(int(counter.read_text()) + gain))
    return {name: sensor.read() for name, sensor in sensors.items()}


def test_every_wrap_is_counted(tmp_path):
    counter = sysfs.rapl_zone(tmp_path, range_uj=1_000_000)
    (sensor,) = rapl.discover(tmp_path)
    for value in (900_000, 100_000, 900_000, 100_000):
        counter.write_text(str(value))
        total = sensor.read()
    assert total == pytest.approx(1.2)


@pytest.mark.parametrize(("range_uj", "words"), [(None, "range"), (262_143_328_850, "reset")])
def test_a_fall_that_cannot_be_a_known_wrap_is_a_fault(tmp_path, range_uj, words):
    counter = sysfs.rapl_zone(tmp_path, energy_uj=900_000, range_uj=range_uj)
    with pytest.raises(SensorError, match=words):
        joules_after(tmp_path, {counter: -800_000})


def test_overlapping_zones_are_never_added(tmp_path):
    gains = {
        sysfs.rapl_zone(tmp_path, "intel-rapl:0", "package-0"): 4_000_000,
        sysfs.rapl_zone(tmp_path, "intel-rapl:0:0", "core"): 1_000_000,
        sysfs.rapl_zone(tmp_path, "intel-rapl-mmio:0", "package-0"): 4_000_000,
        sysfs.rapl_zone(tmp_path, "intel-rapl:1", "psys"): 10_000_000,
    }
    assert joules_after(tmp_path, gains) == {"rapl:package": 4, "rapl:psys": 10, "rapl:core": 1}
    core = by_name(rapl.discover(tmp_path))["rapl:core"].channel
    assert (core.scope, core.parent) == (None, "rapl:package")


@pytest.mark.parametrize(
    ("second", "start_uj", "total"),
    [
        ("package-0-die-1", 5 * 10**9, 68),
        ("package-0-die-1", 10**9, 136),
        ("package-1", 5 * 10**9, 136),
    ],
    ids=["mirrored dies", "independent dies", "two sockets"],
)
def test_one_counter_shown_twice_counts_once(tmp_path, second, start_uj, total):
    counters = [
        sysfs.rapl_zone(tmp_path, "intel-rapl:0", "package-0-die-0", 5 * 10**9),
        sysfs.rapl_zone(tmp_path, "intel-rapl:1", second, start_uj),
    ]
    assert joules_after(tmp_path, dict.fromkeys(counters, 68_000_000)) == {"rapl:package": total}


def test_a_root_only_counter_gives_the_command_that_opens_it(tmp_path, monkeypatch):
    sysfs.rapl_zone(tmp_path)
    real_open = os.open

    # Root reads a file of any mode, so the kernel's refusal is played here.
    def refusing(path, *arguments):
        if str(path).endswith("energy_uj"):
            raise PermissionError
        return real_open(path, *arguments)

    monkeypatch.setattr(files.os, "open", refusing)
    with pytest.raises(SensorError, match="sudo chmod"):
        rapl.discover(tmp_path)


def test_placeholder_zones_give_no_temperature(tmp_path):
    sysfs.thermal_zone(tmp_path, 0, "cpu", 45_000, critical=102_000, passive=97_000, active=50_000)
    sysfs.thermal_zone(tmp_path, 1, "PMIC-Die", 100_000)
    sysfs.thermal_zone(tmp_path, 2, "cv0", -256_000)
    sysfs.thermal_zone(tmp_path, 3, "gpu", "")
    sensors = by_name(thermal.discover(tmp_path))
    cpu = sensors.pop("temperature:cpu")
    assert (cpu.read(), cpu.channel.limit) == (45, 97)
    assert sensors.keys() == {"temperature:cv0", "temperature:gpu"}
    for sensor in sensors.values():
        with pytest.raises(SensorError):
            sensor.read()


def test_a_fan_is_not_throttling_and_a_pcs_driver_is_a_thermometer(tmp_path):
    sysfs.put(tmp_path, "sys/class/hwmon/hwmon2", name="k10temp", temp1_input=61_250)
    sysfs.put(tmp_path, "sys/class/thermal/cooling_device0", type="pwm-fan", cur_state=3)
    sysfs.put(tmp_path, "sys/class/thermal/cooling_device1", type="cpufreq-cpu0", cur_state=2)
    found = {name: sensor.read() for name, sensor in by_name(thermal.discover(tmp_path)).items()}
    assert found == {"temperature:k10temp": 61.25, "cooling:cpufreq-cpu0": 2}


def test_each_kind_of_core_is_one_clock(tmp_path):
    sysfs.cpu_policy(tmp_path, 0, 408_000, 1_800_000)
    sysfs.cpu_policy(tmp_path, 4, 408_000, 2_400_000)
    sysfs.cpu_policy(tmp_path, 6, 2_256_000, 2_400_000)
    sysfs.cpu_policy(tmp_path, 9, 3_000_000, 3_000_000, related_cpus=99_999)
    found = {name: sensor.read() for name, sensor in by_name(cpufreq.discover(tmp_path)).items()}
    assert found == {"clock:policy0": 408, "clock:policy4": 2256}
