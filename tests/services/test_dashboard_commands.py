"""The command that a result's page gives to run it again."""

import shlex
from pathlib import Path

import pytest

from accelbench import resolve
from accelbench.cli import commands
from accelbench.cli.flags import MeasureFlags
from accelbench.config import Config, PowerSection
from accelbench.ranking.entries import entries_of
from accelbench.services.dashboard import result_view
from accelbench.zoo import catalogue

from support.reports import own_model, report

VIT = catalogue.variants(catalogue.find("vit"))["published"].sha256
REAL = "5 items given with --inputs, CRC-32 0000abcd"


@pytest.mark.parametrize(
    ("asked", "start", "flags"),
    [
        ({"official": "vit", "weights": "published"}, "vit --weights published", "1,2,4,8,16"),
        ({"model": own_model("vit", VIT, values=REAL)}, "vit --weights published", "--inputs"),
        ({"model": own_model("vit", VIT)}, "vit.onnx", "--shape x=1x3x224"),
        ({"model": own_model("a b", values="1, from the config")}, "'a b.onnx'", "--config"),
    ],
)
def test_it_names_the_file_and_the_inputs_that_ran(asked, start, flags):
    one = report("pi", **asked)
    command = result_view.describe(one, entries_of(one, "a.json")[0])["reproduce"]
    assert command.startswith(f"bench run --models {start} --backend onnxruntime:cpu")
    assert flags in command


OPTIONS = {"optimization": "all", "spinning": "0", "device_type": "GPU", "load_config": "a=b; rm"}


def test_it_asks_for_the_same_backend_when_the_real_parser_reads_it():
    told = {"options": OPTIONS, "precision_asked": "fp16", "strict": True}
    one = report("pi", device="openvino", precision="fp16", backend={"streams": 3}, told=told)
    shown = result_view.describe(one, entries_of(one, "a.json")[0])
    assert shown["install"] == "bench setup onnxruntime-openvino"
    assert "optimization" not in shown["reproduce"]
    flags = commands.run.make_context("run", shlex.split(shown["reproduce"])[2:]).params
    assert flags.pop("named") == ()
    spec = MeasureFlags(is_soak=False, **flags).spec(Config())
    site = resolve.site(Config(), PowerSection(), None, Path())
    (asked,) = (model.backend for model in resolve.resolve(spec, Config(), site).models)
    assert (asked.label, asked.threads, asked.streams) == ("onnxruntime:openvino", 2, 3)
    assert (asked.options, asked.precision, asked.strict) == (OPTIONS, "fp16", True)


@pytest.mark.parametrize(
    ("asked", "flags"),
    [
        ({"settings": {"provider": "CPU", "spinning": "0"}}, "--threads 2 --option spinning=0 --b"),
        ({"told": {"settings": {"python": "3.12.1"}}}, "--threads 2 --python PYTHON --b"),
        ({"backend": {"name": "mychip"}, "told": {"options": {"k": "v"}}}, "--option k=v --b"),
    ],
)
def test_it_serves_an_older_report_another_interpreter_and_a_plug_in(asked, flags):
    one = report("pi", **asked)
    assert flags in result_view.describe(one, entries_of(one, "a.json")[0])["reproduce"]
