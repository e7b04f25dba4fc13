"""Earlier releases' own code, against this one's."""

import json

import pytest

from support import releases
from support.releases import CONFIG, FIRST_COMMIT, LAST_COMMIT, running
from support.runs import QUICK


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return releases.unpack(FIRST_COMMIT, tmp_path_factory.mktemp("first_release"))


@pytest.fixture(scope="module", params=[FIRST_COMMIT, LAST_COMMIT])
def earlier(request, tmp_path_factory):
    return releases.unpack(request.param, tmp_path_factory.mktemp("release"))


def test_runs_of_both_share_a_row(bench, old, relu):
    def by_the_rules(name):
        flags = ("--batches", "1", "--threads", "1", "--no-power", "--report", f"results/{name}")
        bench("run", "--models", relu, *flags, config=CONFIG)

    with running(bench, old):
        assert "No such option" in bench.refusal("run", "--models", relu, "--streams", "2")
        by_the_rules("old.json")
        before = json.loads(bench("leaderboard", "--json").stdout)
    by_the_rules("new.json")
    (group,) = json.loads(bench("leaderboard", "--json").stdout)["models"][0]["groups"]
    (row,), (old_group,) = group["rows"], before["models"][0]["groups"]
    assert (group["id"], len(row["runs"])) == (old_group["id"], 2)
    assert old_group["rows"][0]["id"] in [run["id"] for run in row["runs"]]


@pytest.mark.parametrize("kind", releases.JOBS)
def test_the_old_daemons_jobs_end_under_the_new(bench, daemon, earlier, relu, kind):
    with running(bench, earlier):
        jobs = releases.cut_off(daemon.start(config=CONFIG), relu, kind)
    daemon.start_again()
    for job in jobs.values():
        bench.verify(bench("watch", job))


def test_the_old_client_drives_the_new_daemon(bench, daemon, earlier, relu):
    remote = ("--remote", daemon.start(config=CONFIG).endpoint)
    with running(bench, earlier):
        assert "board" in bench("env", *remote).stdout
        run = bench.run(relu, "--option", "optimization=off", *remote)
        assert "items/s" in run.stdout and "verifies" in bench("verify", run.report_path).stdout
        assert run.result["disclosure"]["options"] == {"optimization": "off", "spinning": "0"}
        assert bench.run(relu, "--reference", run.report_path, *remote).result["score"]
        soak = bench("soak", "--models", relu, "--duration", "1s", *remote)
        assert "Soak passed" in soak.stdout
        jobs = json.loads(bench("jobs", "--json", *remote).stdout)
        assert [job["state"] for job in jobs] == ["done"] * 3
        bench("delete", jobs[0]["id"], *remote)


def test_the_old_daemon_refuses_what_it_cannot_do_and_does_the_rest(bench, daemon, old, relu):
    with running(bench, old):
        remote = ("--remote", daemon.start(config=CONFIG).endpoint)
    for flags, words in (
        (("--streams", "2"), "`streams`"),
        (("--precision", "fp16"), "`precision`"),
        (("--strict",), "`strict`"),
        (("--python", "other"), "`python`"),
        (("--backend", "onnxruntime,openvino"), "Unknown backend"),
        (("--backend", "onnxruntime:cpu", "--backend", "openvino"), "has no device"),
        (("--backend", "onnxruntime:cuda"), "has no device"),
    ):
        assert words in bench.refusal("run", "--models", relu, *QUICK, *flags, *remote)
    asked = ("soak", "--models", relu, "--duration", "1s", *remote)
    assert "upgrade accelbench" in bench.refusal(*asked, config={"defaults": {"streams": 2}})
    assert daemon.ask("ListJobs")["jobs"] == []
    assert "board" in bench("env", *remote).stdout
    assert bench.run(relu, *remote).outcomes() == ["ok"]
    assert "Soak passed" in bench(*asked).stdout
