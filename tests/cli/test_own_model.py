"""A user's model through the commands themselves."""

import json

from support import models


def test_a_hubs_links_and_the_configs_values_reach_a_daemon(bench, daemon, tmp_path):
    model = models.in_hub_cache(tmp_path / "hub")
    config = tmp_path / "values.toml"
    config.write_text("models.model.inputs.x.range = [3, 4.5]")
    daemon.start()
    run = bench.run(model, "--remote", daemon.endpoint, "--config", config, "--shape", "x=1x16")
    assert "uploading model.onnx_data" in run.stderr
    assert run.result["model"]["inputs"][0]["values"] == "uniform, within 3 to 4.5, from the config"
    assert run.result["batches"][0]["check"]["passed"]


def test_inspect_counts_macs_once_the_shape_is_given(bench, tmp_path):
    model = models.any_size(tmp_path / "m.onnx")
    assert "--shape image=1x3x" in bench("inspect", model).stdout
    found = json.loads(bench("inspect", model, "--shape", "image=1x3x5x6", "--json").stdout)
    assert (found["macs"], found["weight_bytes"]) == (4 * 30 * 27, 4 * 108)
