"""What other packages rely on, and where they may run."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import msgspec
import pytest

from accelbench import plugin
from accelbench.conformance.checks import CHECKS

from support import models, plugins
from support.runs import QUICK

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/mychip"
_POWER = "name read scope device? lag_s? averaging_s? refresh_s?"
# Nothing here may go, be renamed or become required. What may be left out is marked.
FIELDS = {
    "Artifact": "path files sha256 size_bytes steps?",
    "BackendChoice": "name device options threads threads_given? precision? streams? strict?",
    "Built": "batch? precision?",
    "ClockSensor": "name read device? limit?",
    "Device": "hardware? options? takes_any_option? computes? reads? compiles? artifacts? "
    "needs_artifact?",
    "EnergySensor": _POWER,
    "Executed": "name operator times_ns turns? fell_back? is_partition? inputs? outputs? "
    "weight_bytes? sources?",
    "Findings": "settings? computed_in? hardware? threads? operators? fusions? placement? "
    "fallbacks? unknown?",
    "Identity": "version size_bytes? hardware?",
    "Kind": "devices options? has_streams?",
    "MemorySensor": "name read device",
    "Operand": "dtype shape",
    "Option": "default? words? numbers? owner_only?",
    "Placement": "partitions device_nodes cpu_operators? cpu_nodes?",
    "PowerSensor": _POWER,
    "Stages": "prepare? run? read_back? in_call? why_not?",
    "Stamped": "began_ns ended_ns",
    "Stretch": "lead_in_s least_s least_calls most_calls lead_out_s period_s",
    "TemperatureSensor": "name read device? limit?",
    "Work": "model precision feed scratch tell batch? inputs? outputs? is_artifact?",
    "CannotRunError": "detail kind?",
    "Tool": "command log environment?",
    "convert": "source make suffix tool version options note?",
}
METHODS = {
    "Backend": "identify()! load(work)! convert(work) examine(work) explain(error) "
    "read_artifact(work) as_received(work,item) profiler(work)",
    "Profiler": "call()! lap()! finish()!",
    "Session": "bind(feed)! outputs()! findings() sibling() close() stages()",
    "SelfTimedSession": "bind(feed)! outputs()! time(stretch)!",
    "Tool": "status() wait(timeout_s) output() last_words() end()",
}


def test_the_public_names_are_these():
    assert set(plugin.__all__) == {*FIELDS, *METHODS, "InputError", "SensorError", "Tensors"}
    assert all(getattr(plugin, name) for name in dir(plugin))
    assert not hasattr(plugin, "registry")


@pytest.mark.parametrize("name", FIELDS)
def test_each_takes_what_it_took(name):
    found = getattr(plugin, name)
    if isinstance(found, type) and issubclass(found, msgspec.Struct):
        optional = {one.name: not one.required for one in msgspec.structs.fields(found)}
    else:
        parameters = inspect.signature(found).parameters
        optional = {key: one.default is not one.empty for key, one in parameters.items()}
    pinned = FIELDS[name].split()
    now = [key + "?" * is_optional for key, is_optional in optional.items()]
    assert [one for one in now if one in pinned or not one.endswith("?")] == pinned


@pytest.mark.parametrize("name", METHODS)
def test_each_has_the_methods_it_had(name):
    found, pinned = getattr(plugin, name), re.findall(r"(\w+)\(([\w,]*)\)(!?)", METHODS[name])
    for method, argument, _ in pinned:
        assert ",".join(list(inspect.signature(getattr(found, method)).parameters)[1:]) == argument
    required = {method for method, _, mark in pinned if mark}
    assert set(getattr(found, "__abstractmethods__", ())) == required


@pytest.mark.parametrize(
    ("names", "unwanted"),
    [
        ("PowerSensor, SensorError", {"numpy"}),
        ("Backend, Session, Tensors", {"hashlib", "subprocess", "onnx", "onnxruntime"}),
    ],
)
def test_a_name_brings_in_only_what_it_needs(names, unwanted):
    code = f"import sys; from accelbench.plugin import {names}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not unwanted.intersection(loaded.decode().split())


def test_the_page_quotes_the_example_and_lists_every_check():
    page = (ROOT / "docs/plugins.md").read_text()
    sources = [one.read_text() for one in (*EXAMPLE.glob("src/*/*.py"), EXAMPLE / "pyproject.toml")]
    quoted = re.findall(r"```(?:python|toml)\n(.*?)```", page, re.DOTALL)
    assert len(quoted) == 4
    assert all(any(block in source for source in sources) for block in quoted)
    assert set(re.findall(r"(?m)^(?:from|import) (accelbench\S*)", "".join(sources))) == {
        "accelbench.plugin"
    }
    assert tuple(re.findall(r"(?m)^\| `([a-z-]+)` \|", page)) == CHECKS


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    copy = shutil.copytree(EXAMPLE, folder / "copy", ignore=shutil.ignore_patterns("build"))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", copy]
    subprocess.run(pip, check=True)
    return folder / "site"


@pytest.fixture
def board(bench, installed):
    plugins.add_to_path(bench, installed)
    (driver := bench.folder / "driver").mkdir()
    (driver / "milliwatts").write_text("4200\n")
    bench.env["MYCHIP_FOLDER"] = str(driver)
    return driver


def test_the_example_is_measured_with_its_own_sensors(bench, board):
    (board / "millicelsius").write_text("51500\n")
    model = models.external(bench.folder / "own.onnx")
    result = bench.run(model, "--backend", "MyChip", "--option", "inline=on", batches="2").result
    assert (result["backend"]["name"], result["backend"]["device"]) == ("mychip", "cpu")
    assert result["disclosure"]["options"] == {"inline": "1"}
    (batch,) = result["batches"]
    assert batch["check"]["passed"]
    assert batch["power"]["source"] == "plugin:mychip:input"
    assert batch["power"]["mean_w"] == pytest.approx(4.2)
    (heat,) = (one for one in result["telemetry"] if one["channel"] == "temperature:mychip:die")
    assert set(heat["values"]) == {51.5}


@pytest.mark.slow
def test_env_shows_the_example_and_why_a_plugin_fails(bench, board):
    site = bench.folder / "site"
    entries = {"backends": {"broken": "Chip"}, "sensors": {"broken": "find"}}
    plugins.add_to_path(bench, plugins.package(site, "broken", "import no_driver", **entries))
    shown = " ".join(bench("env").stdout.split())
    assert re.search(r"Backend mychip [\d.]+ on cpu", shown)
    assert "plugin:mychip:input board 4.20 W" in shown
    assert "scored with the power from plugin:mychip:input" in shown
    assert "cannot read millicelsius: No such file or directory; start the driver" in shown
    assert "The backend broken cannot be loaded: No module named 'no_driver'" in shown
    assert "plugin:broken none: it cannot be imported: ModuleNotFoundError" in shown


@pytest.mark.slow
def test_the_example_conforms(bench, board):
    assert plugins.skipped(plugins.conformance(bench, "mychip")) == {"stamps"}


@pytest.mark.parametrize(
    ("source", "rival", "words"),
    [
        ("Chip = 5", False, "is not a subclass of accelbench.plugin.Backend"),
        ("", True, "odd:Chip and rival:Chip have the same name. Uninstall one."),
    ],
)
def test_a_bad_entry_point_is_refused(bench, relu, source, rival, words):
    site = plugins.package(bench.folder / "site", "odd", source, backends={"odd": "Chip"})
    if rival:
        plugins.package(site, "rival", backends={"odd": "Chip"})
    plugins.add_to_path(bench, site)
    assert words in bench.refusal("run", "--models", relu, "--backend", "odd")


WITNESS = """
import os, sys
with open(os.environ["WITNESS"], "a") as log:
    print(__name__, sys.modules["__main__"].__spec__.name, file=log)
"""
LISTED = """
from faulty import Device, Kind, Option, SoundBackend

class Chip(SoundBackend):
    kind = Kind(devices={"cpu": Device()}, options={"gear": Option(words=("1",)), "lib": Option()})
"""


@pytest.mark.slow
def test_a_daemon_offers_only_listed_plugins_and_imports_none_itself(bench, daemon, relu):
    site = plugins.faulty(bench.folder / "site")
    plugins.package(site, "listed", WITNESS + LISTED, backends={"listed": "Chip"})
    plugins.package(site, "unlisted", WITNESS + LISTED, backends={"unlisted": "Chip"})
    plugins.package(site, "sensor", WITNESS + "find = list", sensors={"heat": "find"})
    plain = dict(bench.env)
    plugins.add_to_path(bench, site)
    bench.env["WITNESS"] = str(witness := bench.folder / "witness")
    daemon.start(config={"daemon": {"plugins": ["Listed"]}})
    bench.env = plain  # The client has none of them.
    remote = ("--remote", daemon.endpoint, "--backend")

    def refusal(*flags):
        run = bench("run", "--models", relu, *QUICK, *remote, *flags, code=2)
        return run.stderr.splitlines()[-1]

    assert "must be listed in its config, under daemon.plugins" in refusal("unlisted")
    assert "must be listed" in refusal("onnxruntime,sound")
    assert "A client cannot set the option lib" in refusal("listed", "--option", "lib=/x.so")
    result = bench.run(relu, *remote, "listed", "--option", "gear=1").result
    assert (result["backend"]["version"], result["batches"][0]["status"]) == ("1.0", "ok")
    assert set(witness.read_text().splitlines()) == {
        "listed accelbench.services.prepare",
        "listed accelbench.services.inference",
        "sensor accelbench.sensors.plugin_host",
    }


@pytest.mark.slow
def test_a_plugin_that_only_another_interpreter_has(bench, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = tmp_path.glob("env/lib/python*/site-packages")
    plugins.faulty(site)
    (site / "onnxruntime").symlink_to(Path(find_spec("onnxruntime").origin).parent)
    assert "Unknown backend 'sound'" in bench.refusal("conformance", "--backend", "sound")
    flags = ("--backend", "sound", "--python", tmp_path / "env", "--only", "run", "--json")
    verdict = json.loads(bench("conformance", *flags).stdout)
    assert verdict["python"] == str(tmp_path / "env/bin/python")
    assert [(one["check"], one["status"]) for one in verdict["checks"]] == [("run", "passed")]
