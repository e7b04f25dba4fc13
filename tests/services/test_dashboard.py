"""The dashboard's server, and what `bench visualize` refuses."""

import json
import socket

import psutil
import pytest

from accelbench.ranking.entries import entries_of
from accelbench.services.dashboard import result_view

from support.dashboard import Dashboard
from support.reports import edited, forged, report, save


def totals(dashboard):
    (model,) = dashboard.document("summary")["models"]
    groups = dashboard.document(f"board-{model['id']}-power")["groups"]
    return {row["file"]: row["values"]["total"] for group in groups for row in group["rows"]}


def holding(count):
    return lambda summary: sum(model["results"] for model in summary["models"]) == count


def test_reports_that_come_change_and_go_are_noticed_and_move_no_other_score(bench):
    dashboard, first = Dashboard(bench, "results"), report("a", watts=5)
    folder = save(bench.folder / "results", a=first)
    dashboard.summary_when(holding(1))
    alone = {"a.json": first.results[0].score.total}
    assert totals(dashboard) == alone

    (folder / "b.json").write_text('{"format": "accelbench-')  # It is still being copied.
    dashboard.summary_when(lambda summary: summary["unused"] == 1)
    save(folder, b=report("b", ms=1, watts=1, mb=10))
    assert dashboard.summary_when(holding(2))["unused"] == 0
    assert list(totals(dashboard)) == ["b.json", "a.json"]
    assert totals(dashboard)["a.json"] == alone["a.json"]

    (folder / "b.json").unlink()
    dashboard.summary_when(holding(1))
    assert totals(dashboard) == alone


def test_it_serves_its_results_on_loopback_and_nothing_else(bench):
    folder = save(bench.folder / "results", a=report("a"), cheat=forged(report("cheat")))
    save(bench.folder, secret=edited(report("a"), name="SECRET"))
    (folder / "link.json").symlink_to("../secret.json")
    (folder / "keys.json").write_text('{"password": "SECRET"}')
    dashboard = Dashboard(bench, folder)
    listening = dashboard.run.process.net_connections("inet")
    assert {one.laddr.ip for one in listening if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

    (model,) = dashboard.document("summary")["models"]
    ranked, apart = dashboard.document(f"board-{model['id']}-power")["groups"]
    key = ranked["rows"][0]["id"]
    assert dashboard.get(f"/reports/{key}.json") == (200, (folder / "a.json").read_bytes())
    assert "batches" not in dashboard.document(f"result-{apart['rows'][0]['id']}")
    for path in (
        "/secret.json",
        "/../secret.json",
        "/reports/keys.json",
        "/reports/link.json",
        "/reports/..%2Fsecret.json",
        "/static/../app.py",
        "/static/__init__.py",
        f"/static/{bench.folder}/secret.json",
    ):
        assert dashboard.get(path)[0] == 404
    unused = json.dumps(dashboard.document("unused"))
    assert "keys.json" in unused and "SECRET" not in unused and str(bench.folder) not in unused
    assert dashboard.get("/data/summary.json", "POST")[0] == 405

    # Between two looks at the folder, a listed report becomes a link.
    (folder / "a.json").unlink()
    (folder / "a.json").symlink_to("../secret.json")
    assert dashboard.get(f"/reports/{key}.json")[0] == 404
    assert list(dashboard.document(f"result-{key}")) == ["problem"]


def test_it_answers_only_under_its_own_names_and_ends_on_ctrl_c(bench):
    dashboard = Dashboard(bench, "results", "--allow-host", "Lab.example")
    answers = {
        name: dashboard.get("/data/summary.json", Host=name)[0]
        for name in ("localhost:1", "lab.example", "[::1]:80", "other.example")
    }
    assert list(answers.values()) == [200, 200, 200, 421]
    dashboard.run.process.send_signal(2)
    dashboard.run.finish(130)


def test_an_export_replaces_an_earlier_site_and_is_not_read_as_results(bench):
    folder = save(bench.folder / "results", a=report("a"), b=report("withdrawn"))
    bench("visualize", "--export", "results/site")
    assert len(list((folder / "site/reports").iterdir())) == 2
    (folder / "b.json").unlink()
    assert bench("visualize", "--export", "results/site").stderr == ""
    published = [path for path in (folder / "site").rglob("*.js*") if "static" not in path.parts]
    assert published and not [path for path in published if "withdrawn" in path.read_text()]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--results results/a.json", "is not a folder"),
        ("--port {taken}", "Address already in use. Choose another --port."),
        ("--export site --port 1", "Drop --port"),
        ("--export .", "holds the results themselves"),
        ("--export mine", "has other files in it"),
        ("--remote nobody", "bench pair"),
    ],
)
def test_a_bad_request_gets_one_line(bench, flags, words):
    save(bench.folder / "results", a=report("a"))
    save(bench.folder / "mine", data=report("b"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = flags.format(taken=taken.getsockname()[1])
        assert words in bench.refusal("visualize", *flags.split())


@pytest.mark.parametrize(("ms", "marked"), [(10, False), (50, True)])
def test_a_pooled_p99_is_marked_if_all_its_processes_made_too_few_calls(ms, marked):
    one = report("a", ms=ms)
    (entry,) = entries_of(one, "a.json")
    pooled = result_view.describe(one, entry)["distributions"][0]
    assert (pooled["processes"], "p99" in pooled["undersampled"]) == (5, marked)
