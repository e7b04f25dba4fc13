"""What the first release left on disk. tests/full/test_upgrade.py runs that release itself."""

import csv
import io
import json

import onnxruntime
import pytest
from msgspec.structs import replace

from accelbench import report_file
from accelbench.ranking.entries import entries_of
from accelbench.verification.verify import verify

from support import first_release, models
from support.dashboard import Dashboard
from support.first_release import CONFIG, RECORDED

RESULTS, MODEL = RECORDED / "results", RECORDED / "half.onnx"


def assert_holds(new, old, place=""):
    """Later releases may add keys, and change none."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert new == (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old), place


def test_its_reports_verify_and_keep_their_ids_rows_and_columns(bench):
    shown = json.loads(bench("leaderboard", "--json", "--results", RESULTS).stdout)
    assert_holds(shown, json.loads((RECORDED / "leaderboard.json").read_text()))
    assert shown["soaks"][0]["outcome"] == "passed"
    old = list(csv.reader(io.StringIO((RECORDED / "export.csv").read_text())))
    new = csv.reader(io.StringIO(bench("export", RESULTS).stdout))
    assert [line[: len(old[0])] for line in new] == old

    dashboard, (row,) = Dashboard(bench, RESULTS), shown["models"][0]["groups"][0]["rows"]
    assert "--option spinning=0" in dashboard.document(f"result-{row['id']}")["reproduce"]
    assert dashboard.document(f"soak-{shown['soaks'][0]['id']}")["disclosures"] == [None]


def test_a_new_run_from_its_config_joins_its_row_and_is_scored_by_its_report(bench):
    old = report_file.read(RESULTS / "run.json")
    run = bench.run(MODEL, "--reference", RESULTS / "run.json", config=CONFIG)
    assert run.result["score"]["reference"]["qps"] == old.results[0].headline.qps.median
    (new,) = report_file.read(run.report_path).results
    assert new.backend.computed_in == "fp32"
    # As if on the machine, and with the runtime, that the old one was made with.
    backend = replace(new.backend, version=old.results[0].backend.version)
    new = replace(new, backend=backend, health=old.results[0].health)
    first, second = entries_of(replace(old, results=[*old.results, new]), "both.json")
    assert first.setup.contender == second.setup.contender
    assert first.with_power.terms == replace(second.with_power.terms, reference=None)


def test_a_profile_that_fails_costs_no_setting_by_which_runs_are_pooled(bench, tmp_path):
    told = bench.run(models.gives_bfloat16(tmp_path / "odd.onnx")).result["disclosure"]
    assert told["operators_run"] is None
    assert told["settings"]["call"] == "run_with_ort_values"


@pytest.mark.parametrize("kind", first_release.JOBS)
def test_its_daemons_jobs_are_kept_and_finished(daemon, kind):
    jobs = first_release.restore(daemon, kind, onnxruntime.__version__)
    daemon.start(config=CONFIG)
    assert first_release.submit(daemon, MODEL, kind) == jobs
    with daemon.client() as client:
        assert [client.wait(job).state for job in jobs.values()] == ["done"] * len(jobs)
        reports = {key: client.report(job) for key, job in jobs.items()}
    for key, report in reports.items():
        assert verify(report_file.from_table(report, key)) == []
    if kind == "soak":
        soak = reports["running"]["soak"]
        assert (soak["verdict"]["outcome"], soak["gaps"]) == ("passed", 1)
        assert soak["evidence"]["gaps"][0]["at_load_s"] > 0
        assert soak["load_s"] == pytest.approx(4, abs=0.1)
    else:
        assert_holds(
            reports["done"]["results"], json.loads((RESULTS / "run.json").read_text())["results"]
        )
        assert [run["status"] for run in reports["running"]["results"][0]["batches"]] == ["ok"] * 2
        options = reports["queued"]["results"][0]["disclosure"]["options"]
        assert options == {"optimization": "basic", "spinning": "0"}
