"""What each release left on disk. tests/full/test_upgrade.py runs the releases themselves."""

import csv
import io
import json
from contextlib import closing

import anyio
import msgspec
import onnxruntime
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from accelbench import config, report_file
from accelbench.cli import main
from accelbench.ranking.entries import entries_of
from accelbench.services.supervisor.jobs import Jobs
from accelbench.services.supervisor.reports import assemble
from accelbench.services.supervisor.store import Store
from accelbench.verification.verify import verify

from support import models, releases
from support.dashboard import Dashboard
from support.releases import CONFIG, FIRST, RECORDED

RESULTS, MODEL = FIRST / "results", FIRST / "half.onnx"
# The first is furthest from today's code, so its tests alone start processes by default.
EVERY_RELEASE = pytest.mark.parametrize(
    "release",
    [pytest.param(one, id=one.name, marks=[pytest.mark.slow] * (one != FIRST)) for one in RECORDED],
)


def every(pattern):
    paths = sorted(path for release in RECORDED for path in release.glob(pattern))
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda one: str(one.relative_to(FIRST.parent))
    )


def saved(path):
    return json.loads(path.read_text())


def outcome_of(release):
    """The later configs have limits on trends, which seconds of load cannot settle."""
    return "passed" if release == FIRST else "inconclusive"


def as_json(value):
    return json.loads(msgspec.json.encode(value))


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


@every("*/*.json")
def test_its_reports_and_studies_open_with_every_value(path):
    assert_holds(as_json(report_file.read_any(path)), saved(path))


@every("*/*.json")
def test_the_commands_read_them(path):
    commands = {"compare": ("verify", "compare"), "diagnose": ("diagnose",)}
    for name in commands.get(path.stem, ("verify",)):
        done = CliRunner().invoke(main.bench, [name, str(path)], standalone_mode=False)
        assert done.exception is None
        assert ("verifies" if name == "verify" else "half") in done.stdout


@every("settings.json")
def test_its_config_means_what_it_meant(path):
    assert_holds(as_json(config.load(path.with_name("config.toml"))), saved(path))


@every("*-state.json")
def test_its_database_opens_and_gives_the_same_reports(path, tmp_path):
    kind = path.name.removesuffix("-state.json")
    ids = releases.restore(tmp_path, path.parent, kind, None)

    async def ended_jobs():
        with closing(Store(tmp_path / "jobs.sqlite", durable=True)) as store:
            infos = Jobs(store).infos()
            assert [info.id for info in infos] == list(ids.values())
            assert {info.state for info in infos} == {"done", "queued"}
            done = [info for info in infos if info.state == "done"]
            return [(info, assemble(await store.parts(info.id), info)) for info in done]

    for info, found in anyio.run(ended_jobs):
        name = f"studies/{info.study}.json" if info.study else f"results/{kind}.json"
        assert_holds(as_json(found), saved(path.parent / name))


@EVERY_RELEASE
def test_its_reports_keep_their_ids_rows_and_columns(bench, release):
    results = release / "results"
    shown = json.loads(bench("leaderboard", "--json", "--results", results).stdout)
    assert_holds(shown, saved(release / "leaderboard.json"))
    assert shown["soaks"][0]["outcome"] == outcome_of(release)
    old = list(csv.reader(io.StringIO((release / "export.csv").read_text())))
    new = csv.reader(io.StringIO(bench("export", results).stdout))
    assert [line[: len(old[0])] for line in new] == old

    dashboard, (row,) = Dashboard(bench, results), shown["models"][0]["groups"][0]["rows"]
    assert "--option spinning=0" in dashboard.document(f"result-{row['id']}")["reproduce"]
    (told,) = dashboard.document(f"soak-{shown['soaks'][0]['id']}")["disclosures"]
    assert (told is None) == (release == FIRST)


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


@pytest.mark.slow
@every("study-state.json")
def test_its_daemons_studies_are_kept_and_finished(daemon, path):
    jobs = releases.restore(daemon.state, path.parent, "study", None)
    with releases.start(daemon, path.parent).client() as client:
        for job in jobs.values():
            assert client.wait(job).state == "done"
            assert report_file.from_table(client.report(job), job).has_work()


@EVERY_RELEASE
@pytest.mark.parametrize("kind", releases.JOBS)
def test_its_daemons_jobs_are_kept_and_finished(daemon, release, kind):
    jobs = releases.restore(daemon.state, release, kind, onnxruntime.__version__)
    releases.start(daemon, release)
    assert releases.submit(daemon, release / "half.onnx", kind) == jobs
    with daemon.client() as client:
        assert [client.wait(job).state for job in jobs.values()] == ["done"] * len(jobs)
        reports = {key: client.report(job) for key, job in jobs.items()}
    for key, report in reports.items():
        assert verify(report_file.from_table(report, key)) == []
    if kind == "soak":
        soak = reports["running"]["soak"]
        assert (soak["verdict"]["outcome"], soak["gaps"]) == (outcome_of(release), 1)
        assert soak["evidence"]["gaps"][0]["at_load_s"] > 0
        assert soak["load_s"] == pytest.approx(4, abs=0.1)
    else:
        assert_holds(reports["done"]["results"], saved(release / "results/run.json")["results"])
        assert [run["status"] for run in reports["running"]["results"][0]["batches"]] == ["ok"] * 2
        options = reports["queued"]["results"][0]["disclosure"]["options"]
        assert options == {"optimization": "basic", "spinning": "0"}
