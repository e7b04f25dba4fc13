"""A replayed machine of each family. Each function lays one out for a `Bench`."""

import json
import os
import shlex

from .sysfs import cpu_policy, put, thermal_zone

PI_RAILS = (
    *("3V7_WL_SW", "3V3_SYS", "1V8_SYS", "DDR_VDD2", "DDR_VDDQ", "1V1_SYS"),
    *("0V8_SW", "VDD_CORE", "3V3_DAC", "3V3_ADC", "0V8_AON", "HDMI"),
)


def named(root, model, compatible="vendor,board"):
    tree = put(root, "sys/firmware/devicetree/base")
    (tree / "model").write_text(f"{model}\0")
    (tree / "compatible").write_text(f"vendor,carrier\0{compatible}\0")


def tool(bench, name, script):
    """A vendor's command, as a shell script."""
    file = put(bench.folder, "bin", **{name: f"#!/bin/sh\n{script}"}) / name
    file.chmod(0o755)
    bench.env["PATH"] = f"{file.parent}{os.pathsep}{bench.env['PATH']}"


def answering(answers):
    cases = (f"{shlex.quote(k)}) printf '%s\\n' {shlex.quote(v)};;" for k, v in answers.items())
    return f'case "$*" in {" ".join(cases)} esac'


def chip(root, number, name, address=None, **files):
    folder = put(root, f"sys/class/hwmon/hwmon{number}", name=name, **files)
    if address:
        (folder / "device").symlink_to(put(root, f"sys/devices/platform/{address}"))
    return folder


def ina3221(root, number, **watts):
    """With the files that must be passed over: shunt voltages, a sum and unconnected inputs."""
    files = {"update_interval": 20, "in4_input": 7000, "in7_label": "sum", "curr4_input": 9000}
    for place, (label, value) in enumerate([*watts.items(), ("NC", 3), ("NC", 3)][:3], 1):
        files |= {f"in{place}_label": label, f"in{place}_input": 5000}
        files[f"curr{place}_input"] = round(value * 200)
    return put(root, f"sys/bus/i2c/drivers/ina3221/1-004{number}/hwmon/hwmon{number}", **files)


def jetpack_4(root, number, **watts):
    files = {}
    for place, (label, value) in enumerate(watts.items()):
        files |= {f"rail_name_{place}": label, f"in_power{place}_input": round(value * 1000)}
    put(root, f"sys/bus/i2c/drivers/ina3221x/6-004{number}/iio:device{number}", **files)


def nano(bench):
    jetpack_4(bench.sysroot, 0, POM_5V_IN=4, POM_5V_GPU=1, POM_5V_CPU=0.8)


def tx2(bench):
    named(bench.sysroot, "quill")
    jetpack_4(bench.sysroot, 0, VDD_SYS_GPU=1, VDD_SYS_SOC=1, VDD_4V0_WIFI=0)
    jetpack_4(bench.sysroot, 1, VDD_IN=7, VDD_SYS_CPU=2, VDD_SYS_DDR=1)


def xavier_nx(bench):
    named(bench.sysroot, "NVIDIA Jetson Xavier NX Developer Kit")
    ina3221(bench.sysroot, 0, VDD_IN=9, VDD_CPU_GPU_CV=4, VDD_SOC=2)


def agx_xavier(bench):
    ina3221(bench.sysroot, 0, GPU=6, CPU=5, SOC=4)
    ina3221(bench.sysroot, 1, CV=0, VDDRQ=2, SYS5V=3)


def orin_nano(bench):
    """Its NVML starts, and then refuses every query."""
    named(bench.sysroot, "NVIDIA Orin Nano Developer Kit")
    ina3221(bench.sysroot, 0, VDD_IN=7.5, VDD_CPU_GPU_CV=3, VDD_SOC=1.5)
    put(bench.sysroot, "var/lib/nvpmodel", status="pmode:0002 fmode:quiet")


def agx_orin(bench):
    root = bench.sysroot
    named(root, "NVIDIA Jetson AGX Orin Developer Kit")
    ina3221(root, 0, VDD_GPU_SOC=10, VDD_CPU_CV=3, VIN_SYS_5V0=5)
    ina3221(root, 1, VDDQ_VDD2_1V8AO=1)
    chip(root, 3, "soctherm_oc", oc1_event_cnt=12, oc2_event_cnt=0, oc3_event_cnt=40)
    put(root, "sys/class/devfreq/17000000.gpu", cur_freq=918_000_000, max_freq=1_300_500_000)
    put(root, "sys/class/devfreq/17000000.gpu/device", load=734)
    thermal_zone(root, 0, "cpu-thermal", 54_312, passive=99_000)
    cpu_policy(root, 0, 2_201_600, 2_201_600, scaling_governor="schedutil")
    tool(bench, "nvpmodel", answering({"-q": "NV Fan Mode:quiet\nNV Power Mode: MAXN\n0"}))


def agx_thor(bench):
    ina3221(bench.sysroot, 0, VDD_GPU=20, VDD_CPU_SOC_MSS=15, VIN_SYS_5V0=8)
    chip(bench.sysroot, 5, "ina238", label="VIN", power1_input=52_000_000, update_interval=20)


def kria(bench):
    chip(bench.sysroot, 0, "ams", temp1_input=41_500, in1_input=1800)
    chip(bench.sysroot, 1, "ina260_u14", power1_input=5_260_000, update_interval=35)


def pi_5(bench):
    """The file `flags` in the bench's folder is what the firmware's flags read."""
    named(bench.sysroot, "Raspberry Pi 5 Model B Rev 1.0")
    amps = [f"{rail:>12}_A current({n})=0.25000000A" for n, rail in enumerate(PI_RAILS)]
    volts = [f"{rail:>12}_V volt({n})=1.20000000V" for n, rail in enumerate((*PI_RAILS, "EXT5V"))]
    _vcgencmd(bench, "\n".join(amps + volts))


def pi_4(bench):
    named(bench.sysroot, "Raspberry Pi 4 Model B Rev 1.4")
    chip(bench.sysroot, 1, "rpi_volt", in0_lcrit_alarm=0)
    _vcgencmd(bench, 'error=1 error_msg="Command not registered"')


def _vcgencmd(bench, adc):
    (flags := bench.folder / "flags").write_text("throttled=0x0\n")
    script = f'[ "$1" = get_throttled ] && exec cat {flags}\n{answering({"pmic_read_adc": adc})}'
    tool(bench, "vcgencmd", script)


def rdk_x5(bench):
    root = bench.sysroot
    named(root, "D-Robotics RDK X5 V1.0")
    put(root, "sys/devices/system/bpu/bpu0", ratio=37)
    put(root, "sys/devices/platform/soc/3a000000.bpu", ratio=37)
    put(root, "sys/class/devfreq/3a000000.bpu", cur_freq=996_000_000)
    put(root, "sys/class/devfreq/soc:ddrc-freq", cur_freq=4_266_000_000)
    chip(root, 0, "pvt", temp1_input=57_000, temp2_input="", temp3_input=59_500)
    block = "Time 3.8s\nMB/S P0:CPU P1:BPU SUM\nRead :  110  4035  4145\nWrite:  103  1175  1278\n"
    tool(bench, "hrut_ddr", f"while :; do echo '{block}'; sleep 0.3; done")


def rk3588(bench):
    named(bench.sysroot, "Radxa ROCK 5B", "rockchip,rk3588")
    put(
        bench.sysroot,
        "sys/kernel/debug/rknpu",
        load="NPU load:  Core0: 41%, Core1:  7%, Core2:  0%,",
    )
    put(bench.sysroot, "sys/class/devfreq/fdab0000.npu", cur_freq=10**9, load="100@1000000000Hz")


def ascend(bench, watts=12.4):
    def block(*pairs):
        return "\n".join(f"\t{key:<30} : {value}" for key, value in pairs)

    listed = block(("Total Count", 1), ("NPU ID", 4), ("Serial Number", "2106030737ZERC003572"))
    chips = [
        block(("Chip ID", n), ("Aicore Usage Rate(%)", 10 * n), ("Temperature(C)", 50 + n))
        for n in (0, 1)
    ]
    mcu = block(("Chip Name", "mcu"), ("Temperature(C)", 44), ("Power Dissipation(W)", watts))
    common = "\n\n".join((block(("NPU ID", 4), ("Chip Count", 2)), *chips, mcu))
    tool(bench, "npu-smi", answering({"info -l": listed, "info -t common -i 4": common}))


def sophgo(bench):
    root = bench.sysroot
    put(
        root, "sys/class/bm-tpu/bm-tpu0/device", npu_usage="usage:43 avusage:12\nusage:21 avusage:9"
    )
    put(root, "proc/bmsophon/card0", board_power="23 W", sn="HQDZKC5BJJAAA0123")
    put(root, "proc/bmsophon/card0/bmsophon0", chip_temp="48 C")


def laptop(bench):
    """Unplugged, with a USB-C port, a mouse and a discrete AMD GPU."""
    root, supplies = bench.sysroot, "sys/class/power_supply"
    put(root, f"{supplies}/AC", type="Mains", online=0)
    battery = {"type": "Battery", "status": "Discharging", "voltage_now": 12_000_000}
    put(root, f"{supplies}/BAT0", current_now=-812_000, serial_number="SN48151623", **battery)
    put(root, f"{supplies}/hid-a4:c1:38:0f:11:22-battery", scope="Device", current_now=9, **battery)
    port = {"type": "USB", "voltage_now": 20_000_000, "current_now": 3_000_000, "online": 0}
    put(root, f"{supplies}/ucsi-source-psy-1-00081", **port)
    chip(root, 2, "ucsi_source_psy_1_00081", in0_input=20_000, curr1_input=3000)
    chip(root, 3, "amdgpu", "0000:03:00.0", power1_input=31_000_000, temp1_input=47_000)
    chip(root, 4, "hid_a4:c1:38:0f:11:22_battery")
    put(root, "sys/firmware/acpi", platform_profile="balanced")


def nvidia(bench, queries="energy,power,instant,reasons,temperature,memory,processes", **state):
    bench.use_gpu(queries)
    bench.env["FAKE_GPU_STATE"] = json.dumps(state)
