"""Published models, downloaded and run as their users would."""

import json
import subprocess
import sys
import zipfile

import pytest
from huggingface_hub import hf_hub_download

MINILM_COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"
MINILM_MACS = 6 * (12 * 128 * 384**2 + 2 * 128**2 * 384)


def assert_measured(run):
    assert set(run.outcomes()) == {"ok"} and len(run.outcomes()) > 1
    assert all(batch["check"]["passed"] for batch in run.result["batches"])


def test_magika_runs_with_no_flags(bench, tmp_path):
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, "--dest", tmp_path, "magika==1.0.3"], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("magika-*.whl"))) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("model.onnx"))
        model = wheel.extract(name, tmp_path)
    run = bench("run", "--models", model)
    assert_measured(run)
    assert run.result["model"]["inputs"][0]["values"] == "labels of 257 classes"


@pytest.mark.parametrize(("file", "precision"), [("model", "fp32"), ("model_quantized", "int8")])
def test_minilm_runs_with_one_shape(bench, file, precision):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx", revision=MINILM_COMMIT)
    shape = ("--shape", "input_ids=1x128")
    run = bench("run", "--models", model, *shape)
    assert_measured(run)
    assert run.result["backend"]["precision"] == precision
    assert [entry["values"] for entry in run.result["model"]["inputs"]] == [
        "indices into a table of 30522 rows",
        "all ones, as a mask that keeps everything",
        "indices into a table of 2 rows",
    ]
    assert json.loads(bench("inspect", model, *shape, "--json").stdout)["macs"] == MINILM_MACS
