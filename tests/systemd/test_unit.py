"""The rendered unit, as systemd's own analyser reads it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from accelbench.errors import InputError
from accelbench.installer import unit
from accelbench.installer.installation import Installation


def analyse(folder, text, *arguments, log_level="info"):
    (path := folder / unit.NAME).write_text(text)
    return subprocess.run(
        ["systemd-analyze", *arguments, path],
        env={**os.environ, "SYSTEMD_LOG_LEVEL": log_level},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def installed_in(folder):
    return Installation(Path(folder, "bin/python"), (Path(folder),))


def rendered(installation=None, endpoints=(), seccomp=True):
    installation = installation or installed_in("/opt/accelbench")
    return unit.render(installation, endpoints, ["video"], seccomp=seccomp)


def settings(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line and line[0] != "#")


def test_the_printed_unit_verifies_with_no_complaint(bench, tmp_path):
    text = bench("service", "print", "--listen", "tcp://*:6000").stdout
    assert f"{sys.executable} -m accelbench serve" in text.replace('"', "")
    assert unit.endpoints_in(text) == ["tcp://*:6000"]
    done = analyse(tmp_path, text, "verify")
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(("seccomp", "threshold"), [(True, 25), (False, 60)])
def test_the_exposure_stays_low(tmp_path, seccomp, threshold):
    text = rendered(Installation.current(), seccomp=seccomp)
    done = analyse(tmp_path, text, "security", "--offline=true", f"--threshold={threshold}")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["my venv", "100%h", "a$b", "${HOME} $$ %n;x", "größe"])
def test_systemd_finds_a_python_in_an_awkward_folder(tmp_path, name):
    installation = installed_in(tmp_path / name)
    text = rendered(installation)
    assert "not executable" in analyse(tmp_path, text, "verify").stdout

    installation.python.parent.mkdir(parents=True)
    installation.python.symlink_to(sys.executable)
    done = analyse(tmp_path, text, "verify")
    assert (done.returncode, done.stdout) == (0, "")
    assert settings(text)["ExecStart"].startswith(":") == ("$" in name)
    dump = analyse(tmp_path, text, "verify", log_level="debug").stdout
    assert f"RequiresMountsFor: {tmp_path / name} (" in dump


@pytest.mark.parametrize("name", ["it's", 'a"b', "a\\b", "a\nUser=root", "\udcff"])
def test_a_folder_that_systemd_cannot_name_is_refused(name):
    with pytest.raises(InputError, match="plainer name"):
        rendered(installed_in(f"/opt/{name}"))


def test_endpoints_are_read_back_as_they_were_given():
    endpoints = ["tcp://*:6000", "tcp://[fe80::1%eth0]:6001", "ipc:///run/accelbench/b.sock"]
    assert unit.endpoints_in(rendered(installed_in("/opt/a $b %c"), endpoints)) == endpoints


def test_the_service_comes_back_from_anything_but_a_bad_config():
    wanted = {
        "Type": "notify",
        "Restart": "always",
        "StartLimitIntervalSec": "0",
        "RestartPreventExitStatus": "2",
        "OOMPolicy": "continue",
        "KillMode": "mixed",
    }
    assert wanted.items() <= settings(rendered()).items()


def test_nothing_hides_devices_or_changes_what_is_measured():
    harmful = {
        *("PrivateDevices", "DevicePolicy", "DeviceAllow", "ProtectClock", "PrivateUsers"),
        *("PrivateNetwork", "MemoryDenyWriteExecute", "ProcSubset"),
        *("Nice", "CPUQuota", "CPUAffinity", "MemoryMax", "MemoryHigh"),
    }
    assert not harmful & settings(rendered()).keys()


@pytest.mark.parametrize(
    ("folder", "protection"),
    [("/opt/accelbench", "yes"), ("/homework", "yes"), ("/home/pi/venv", "read-only")],
)
def test_homes_are_hidden_unless_the_installation_is_in_one(folder, protection):
    assert settings(rendered(installed_in(folder)))["ProtectHome"] == protection
