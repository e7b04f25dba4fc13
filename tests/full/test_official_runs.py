"""Every official model, with each kind of weights, through `bench run`."""

import json

import huggingface_hub
import pytest

from accelbench.report_file import read
from accelbench.verification.verify import verify
from accelbench.zoo import catalogue
from accelbench.zoo.checkpoints import FILE_NAME

from support import official

BRIEF = ("--min-seconds", "0.1", "--min-calls", "2", "--repeats", "0")
PATIENCE_S = 1200


@pytest.fixture(autouse=True)
def empty_caches(bench):
    bench.env["HF_HOME"] = str(bench.folder / "hub")
    yield
    bench("cache", "--clear")


@pytest.mark.timeout(PATIENCE_S)
@pytest.mark.parametrize("variant", official.VARIANTS, ids=lambda entry: entry.label)
def test_it_is_built_measured_and_right(bench, variant):
    flags = ("--models", variant.name, "--weights", variant.weights, "--batches", "1,2", *BRIEF)
    run = bench.start("run", *flags, config={"defaults": {"warmup": 1}}).finish(0, PATIENCE_S)
    bench.verify(run)
    model = run.result["model"]
    assert (model["sha256"], model["weights"]) == (variant.sha256, variant.weights)
    assert [batch["check"]["passed"] for batch in run.result["batches"]] == [True, True]
    assert ("with published weights" in run.stdout) == (variant.weights == "published")
    assert ("tokens/s" in run.stdout) == (variant.task == "language model prefill")
    if variant.prefill_tokens:
        report = run.report
        batch = report["results"][0]["batches"][1]
        assert batch["prefill_tokens_per_s"] == pytest.approx(128 * batch["qps"])
        batch["prefill_tokens_per_s"] *= 2
        run.report_path.write_text(json.dumps(report))
        (problem,) = verify(read(run.report_path))
        assert problem.key.endswith("prefill_tokens_per_s")


def test_published_weights_are_built_from_a_folder_and_then_need_no_network(bench):
    entry = catalogue.find("resnet50")
    pinned = entry.published.checkpoint
    huggingface_hub.hf_hub_download(
        pinned.repository, FILE_NAME, revision=pinned.revision, local_dir=bench.folder / "stick/a"
    )
    bench.env["HF_HUB_OFFLINE"] = "1"
    assert "resnet50 (published): built" in bench("fetch", "resnet50", "--from", "stick").stderr
    run = bench.run("resnet50", "--weights", "published")
    assert run.result["model"]["sha256"] == entry.published.sha256
