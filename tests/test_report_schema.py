"""docs/report.schema.json, against the code and against real reports."""

import json

import pytest
from jsonschema import Draft202012Validator

from support import models, schema, sysfs
from support.releases import FIRST, RECORDED
from support.runs import INSTANT_METER, python_meter

SHIPPED = json.loads(schema.SHIPPED.read_text())


def complaints(report):
    return [error.json_path for error in Draft202012Validator(SHIPPED).iter_errors(report)]


def test_it_is_what_the_structs_give():
    Draft202012Validator.check_schema(SHIPPED)
    remedy = "run `PYTHONPATH=tests python -m support.schema`"
    assert json.loads(json.dumps(schema.generate())) == SHIPPED, remedy


@pytest.mark.parametrize("kind", ["run", "soak"])
def test_the_reports_of_every_release_are_valid(kind):
    for release in RECORDED:
        assert complaints(json.loads((release / f"results/{kind}.json").read_text())) == []


def test_it_finds_a_wrong_value_in_either_kind():
    run, soak = (json.loads((FIRST / f"results/{k}.json").read_text()) for k in ("run", "soak"))
    run["results"][0]["batches"][0]["status"] = "fine"
    del soak["soak"]["verdict"]["outcome"]
    assert complaints(run) == ["$.results[0].batches[0].status"]
    assert complaints(soak | {"format": "other/1"}) == ["$.format", "$.soak.verdict"]


@pytest.mark.slow
def test_a_new_run_and_a_new_soak_are_valid(bench, relu, tmp_path):
    sysfs.thermal_zone(bench.sysroot, 0, "cpu", 90_000, passive=85_000)
    config = {"power": INSTANT_METER | {"command": python_meter()}}
    pinned = models.pinned_by_reshape(tmp_path / "pinned.onnx")
    run = bench.run(f"mobilenetv2,{pinned}", "--repeats", "1", batches="1,2", config=config)
    assert run.report["results"][0]["score"] and run.report["results"][1]["batches"][1]["reason"]
    soak = bench("soak", "--models", relu, "--duration", "2s", "--rate", "100", config=config)
    assert complaints(run.report) == complaints(soak.report) == []
