"""Replayed sensor files under a folder that stands for `/`."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

FAKE_NVML = Path(__file__).with_name("nvml")


def put(root, folder, **files):
    path = root / folder
    path.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (path / name).write_text(f"{value}\n")
    return path


def rapl_zone(root, zone="intel-rapl:0", name="package-0", energy_uj=0, range_uj=262_143_328_850):
    extra = {} if range_uj is None else {"max_energy_range_uj": range_uj}
    path = put(root, f"sys/class/powercap/{zone}", name=name, energy_uj=energy_uj, **extra)
    return path / "energy_uj"


def thermal_zone(root, index, kind, millidegrees, **trips):
    files = {}
    for number, (trip, value) in enumerate(trips.items()):
        files |= {f"trip_point_{number}_type": trip, f"trip_point_{number}_temp": value}
    folder = f"sys/class/thermal/thermal_zone{index}"
    return put(root, folder, type=kind, temp=millidegrees, **files) / "temp"


def cpu_policy(root, index, khz, top_khz, **files):
    folder = f"sys/devices/system/cpu/cpufreq/policy{index}"
    put(root, folder, scaling_cur_freq=khz, cpuinfo_max_freq=top_khz, **files)


def stall(file):
    """Opening it for reading now blocks for ever, as a wedged driver does."""
    file.unlink()
    os.mkfifo(file)


@contextmanager
def live(file, value):
    """Each read of `file` gets `value()` as of that moment, as from a driver."""
    stall(file)
    done = threading.Event()

    def answer():
        while not done.is_set():
            with suppress(BrokenPipeError), file.open("w") as pipe:
                pipe.write(f"{value()}\n")
            time.sleep(0.03)  # Or the same reader would get a second answer.

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        reader = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        thread.join()
        os.close(reader)
