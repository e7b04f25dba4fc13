"""Installing into a folder that stands for `/`, with a stand-in systemctl where one is running."""

import os
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from accelbench import keys
from accelbench.cli.service import service
from accelbench.errors import InputError
from accelbench.installer import install, installation, unit
from accelbench.installer.installation import Installation
from accelbench.installer.listening import DEFAULT_TCP
from accelbench.installer.system import System

from support import sysfs

KEY, OTHER_KEY = "ab" * 32, "cd" * 32
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def root():
    """Not under pytest's folder, which is closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder).resolve()


@pytest.fixture(autouse=True)
def spare_this_machine(root, monkeypatch):
    monkeypatch.setattr("accelbench.installer.system.RUNNING", System(root, running=True))


@pytest.fixture
def systemctl(root, tmp_path, monkeypatch):
    """Makes `root` look booted. Returns the file in which systemctl notes its calls."""
    (root / "run/systemd/system").mkdir(parents=True)
    calls, program = tmp_path / "calls", tmp_path / "systemctl"
    program.write_text(
        f'#!/bin/sh\necho "$@" >>"{calls}"\n'
        '[ "$1" != "$FAILING" ] || { echo "Job failed." >&2; exit 1; }\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    use_python(monkeypatch, "/bin/true")
    return calls


def use_python(monkeypatch, python, folder="/usr"):
    monkeypatch.setattr(
        Installation, "current", lambda: Installation(Path(python), (Path(folder),))
    )


def run_install(*flags):
    done = CliRunner().invoke(service, ["install", *map(str, flags)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def stage(root, *flags):
    return run_install("--root", root, *flags)


def unit_text(root):
    return System(root).path(install.UNIT_FILE).read_text()


def endpoints(root):
    return unit.endpoints_in(unit_text(root))


def allowed(root):
    with install.keyring(System(root)) as keyring:
        return {key.hex() for key in keyring.allowed()}


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def configure(root, text):
    System(root).write(unit.CONFIG, text)


def refusal(root, *flags):
    before = contents(root)
    with pytest.raises(InputError) as raised:
        run_install(*flags)
    assert contents(root) == before
    return str(raised.value)


def can_read(path, user, group):
    done = subprocess.run(
        ["cat", path], user=user, group=group, extra_groups=[], capture_output=True
    )
    return done.returncode == 0


def test_staging_makes_a_user_a_config_and_an_enabled_local_service(bench, root):
    bench("service", "install", "--root", root)
    assert System(root).user_id("accelbench")
    assert (root / "etc/accelbench/daemon.toml").is_file()
    assert (root / "etc/udev/rules.d/70-accelbench-rapl.rules").is_file()
    link = root / "etc/systemd/system/multi-user.target.wants/accelbench.service"
    assert link.readlink() == install.UNIT_FILE
    assert endpoints(root) == []


def test_a_strict_umask_closes_nothing_that_the_service_reads(root):
    before = os.umask(0o077)
    try:
        stage(root)
    finally:
        os.umask(before)
    modes = {
        "etc/accelbench": 0o755,
        "etc/accelbench/daemon.toml": 0o640,
        "etc/systemd/system/accelbench.service": 0o644,
        "var/lib": 0o755,
        "var/lib/accelbench": 0o700,
    }
    assert {name: stat.S_IMODE((root / name).stat().st_mode) for name in modes} == modes


def test_keys_are_staged_in_a_closed_folder_and_the_boards_own_is_not(tmp_path):
    tmp_path.chmod(0o700)
    stage(tmp_path / "image", "--allow", KEY)
    assert allowed(tmp_path / "image") == {KEY}
    assert not list(tmp_path.rglob("*.secret"))


def test_only_groups_that_exist_are_named(root):
    sysfs.put(root, "etc", group="video:x:44:\nrenderer:x:45:\nHwHiAiUser:x:1000:")
    stage(root)
    assert "\nSupplementaryGroups=video HwHiAiUser\n" in unit_text(root)


def test_an_upgrade_keeps_config_keys_state_and_endpoints(root):
    stage(root, "--allow", KEY, "--listen", "tcp://eth0:6000")
    configure(root, "[defaults]\nwarmup = 7\n")
    sysfs.put(root, "var/lib/accelbench/state", results="kept")
    before = contents(root)
    stage(root)
    assert contents(root) == before
    stage(root, "--allow", OTHER_KEY)
    assert (endpoints(root), allowed(root)) == (["tcp://eth0:6000"], {KEY, OTHER_KEY})


def test_a_key_opens_the_default_port_and_listen_replaces_it(root):
    stage(root, "--allow", KEY)
    assert endpoints(root) == [DEFAULT_TCP]
    stage(root, "--listen", "tcp://*:6000", "--listen", "tcp://*:6000")
    assert endpoints(root) == ["tcp://*:6000"]
    stage(root, "--listen", unit.LOCAL_ENDPOINT)
    assert endpoints(root) == []


def test_tcp_in_the_config_needs_a_key_and_stands_in_for_the_default(root):
    configure(root, '[daemon]\nlisten = ["tcp://*:6000"]\n')
    assert "needs an allowed key" in refusal(root, "--root", root)
    assert "tcp://*:6000" in stage(root, "--allow", KEY)
    assert endpoints(root) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "tcp://*:6000"], "bench keygen"),
        (["--allow", KEY, "--allow", "nonsense"], "key"),
        (["--allow", KEY, "--listen", "6000"], "not an endpoint"),
        (["--allow", KEY, "--listen", "tcp://*:6000\nUser=root"], "not an endpoint"),
        (["--allow", KEY, "--listen", "tcp://*:80"], "1024"),
        (["--listen", "ipc:///tmp/a.sock"], "/run/accelbench"),
    ],
)
def test_bad_flags_are_refused_before_anything_changes(root, flags, words):
    assert words in refusal(root, "--root", root, *flags)


def test_a_bad_config_is_refused_before_anything_changes(root):
    configure(root, "[daemno]\n")
    assert "daemon.toml" in refusal(root, "--root", root)


def test_staging_needs_a_folder_and_stays_inside_it(root, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot stage" in refusal(root, "--root", tmp_path / "file")
    (root / "var").symlink_to(tmp_path)
    assert "leads out" in refusal(root, "--root", root)


def test_a_masked_service_is_left_masked(root):
    (root / "etc/systemd/system").mkdir(parents=True)
    System(root).path(install.UNIT_FILE).symlink_to(os.devnull)
    assert "unmask" in refusal(root, "--root", root)


def test_a_missing_systemd_is_one_line(bench, root):
    bench.env["PATH"] = str(root)
    assert "Install systemd" in bench.refusal("service", "install", "--root", root)


@pytest.mark.parametrize(("how", "filtered"), [("prctl", True), ("prctl and seccomp", False)])
def test_seccomp_is_left_out_where_it_would_slow_the_model(root, how, filtered):
    mitigation = f"Mitigation: Speculative Store Bypass disabled via {how}"
    sysfs.put(root, "sys/devices/system/cpu/vulnerabilities", spec_store_bypass=mitigation)
    said = stage(root)
    assert ("SystemCallFilter=" in unit_text(root)) == filtered
    assert (unit.WITHOUT_SECCOMP in said) != filtered


def test_installing_needs_root_and_a_running_systemd(root, systemctl, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "sudo" in refusal(root)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (root / "run/systemd/system").rmdir()
    assert "not running systemd" in refusal(root)


@needs_root
def test_one_command_installs_starts_and_says_how_to_pair(root, systemctl):
    said = run_install("--allow", KEY)
    assert systemctl.read_text().splitlines() == [
        f"--root={root} enable accelbench.service",
        "daemon-reload",
        "restart accelbench.service",
    ]
    assert keys.pairing_hint(keys.Keyring(root / "var/lib/accelbench/state"), [DEFAULT_TCP]) in said
    home, user = root / "var/lib/accelbench", System(root).user_id("accelbench")
    assert {path.stat().st_uid for path in (home, *home.rglob("*"))} == {user}
    assert can_read(root / "etc/accelbench/daemon.toml", user, System(root).group_id("accelbench"))


@needs_root
def test_a_service_that_does_not_start_points_to_the_journal(systemctl, monkeypatch):
    monkeypatch.setenv("FAILING", "restart")
    with pytest.raises(InputError, match=r"Job failed\. See `journalctl"):
        run_install()


@needs_root
def test_an_installation_that_the_service_cannot_run_is_refused(root, systemctl, monkeypatch):
    (home := root / "pi").mkdir(mode=0o750)
    (home / "venv").mkdir()
    (python := home / "venv/python").symlink_to("/bin/true")
    use_python(monkeypatch, python, "/tmp/venv")
    assert "/tmp of its own" in refusal(root)

    monkeypatch.setattr(installation, "_TEMPORARY", ())
    use_python(monkeypatch, python, python.parent)
    assert f"{home} is closed to others. {installation.REMEDY}" in refusal(root)

    (python := root / "python").write_text("#!/bin/sh\necho No module named zmq >&2; exit 1\n")
    python.chmod(0o755)
    use_python(monkeypatch, python)
    assert "No module named zmq" in refusal(root)


def root_only_counter(root):
    """As in sysfs, the class folder holds links."""
    zone = sysfs.put(root, "sys/devices/virtual/powercap/intel-rapl/intel-rapl:0", energy_uj=5)
    (zone / "energy_uj").chmod(0o400)
    (link := sysfs.put(root, "sys/class/powercap") / zone.name).symlink_to(zone)
    return link / "energy_uj"


@needs_root
def test_the_service_and_no_one_else_can_read_rapl(root, systemctl):
    counter = root_only_counter(root)
    stage(root)
    ids = System(root).user_id("accelbench"), System(root).group_id("accelbench")
    assert not can_read(counter, *ids)
    run_install()
    assert can_read(counter, *ids)
    assert not can_read(counter, 65534, 65534)


@needs_root
def test_the_udev_rule_opens_a_counter_that_appears_later(root):
    stage(root)
    counter, group = root_only_counter(root), System(root).group_id("accelbench")
    rule = System(root).path(install.RULES_FILE).read_text()
    for command in rule.split('RUN+="')[1:]:
        command = command.partition('"')[0].replace(" accelbench ", f" {group} ")
        subprocess.run(command.replace("%S%p", str(counter.parent)).split(), check=True)
    assert can_read(counter, 65534, group)
    assert not can_read(counter, 65534, 65534)


@needs_root
def test_a_masked_rule_keeps_rapl_closed(root, systemctl):
    counter = root_only_counter(root)
    (rule := sysfs.put(root, "etc/udev/rules.d") / install.RULES_FILE.name).symlink_to(os.devnull)
    run_install()
    assert rule.is_symlink()
    assert stat.S_IMODE(counter.stat().st_mode) == 0o400
