"""Diagnoses in the dashboard, in Chromium."""

import json

import pytest
from msgspec.structs import replace

from accelbench.diagnosis.operators import trace
from accelbench.diagnosis_report import Outcome
from accelbench.operator_evidence import VendorComparison, VendorFigure
from accelbench.results_folder import diagnosis_id

from support.dashboard import PHONE, Dashboard, Tab, chromium
from support.diagnoses import WRONG, analysis, diagnosis, observation, sensor, trial
from support.profiles import analysed, product, ran
from support.reports import MARKUP, own_model, report, save
from support.runs import Bench

VENDOR = VendorComparison(
    figures=[VendorFigure(file=MARKUP, tool="hb_perf", is_estimate=True, accelerator_ms=1.75)],
    estimate_ms=1.75,
    measured_ms=None,
    measured_by=None,
    unchecked=[MARKUP],
    null_reasons={"measured_ms": "a call may hold operators on the CPU"},
)
OPERATORS = analysed(product(2.0), ran(MARKUP, 7.0, name=MARKUP * 9), *[ran("Add", 0.05)] * 20)
UNTRIED = diagnosis(
    sensor(MARKUP, "C", 50, 95),
    model=own_model(MARKUP),
    observation=observation(slowed=1.5),
    operators=replace(OPERATORS, vendor=VENDOR),
    trials=[trial("optimization", "off", "all", 0.5, 0.5, 0.5)],
)
HELD = Outcome(held=True, change_percent=-48, interval_percent=(-50, -46), detail=MARKUP)
FOUND = {
    "slow": replace(UNTRIED, experiment=replace(UNTRIED.experiment, outcome=HELD)),
    "wrong": diagnosis(model=own_model("wrong"), check=WRONG, observation=None, operators=None),
    "opaque": diagnosis(
        model=own_model("opaque"),
        operators=analysis(types={}, null_reasons={"profiling": "it is one block"}),
    ),
}
PAGES = {name: f"diagnosis/{diagnosis_id(one)}" for name, one in FOUND.items()}


@pytest.fixture(scope="module")
def browser():
    with chromium() as one:
        yield one


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save(tmp_path_factory.mktemp("results"), **FOUND)


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("bench")) as bench:
        yield Dashboard(bench, folder)


def test_a_diagnosis_is_listed_and_has_its_findings_charts_and_trace(browser, server):
    slow = FOUND["slow"]
    with Tab(browser, server.url, PHONE, color_scheme="dark") as tab:
        assert len(tab.open("").texts("a[href*=diagnosis]")) == 3
        assert "Not used" not in tab.text("nav")
        tab.follow(f"a[href$='{PAGES['slow']}']")
        assert tab.texts(".finding h3") == [one.summary for one in slow.findings] != []
        assert tab.text(".finding .stake b") == f"{slow.findings[0].share_percent:.0f}%"
        assert "held" in tab.text("section:has(> h2:text-is('Experiment')) .badge.good")
        measured, estimated = tab.charts("types")[0]["traces"]
        assert measured["x"] == [one.time_ms for one in OPERATORS.types]
        assert estimated["x"] == [one.estimate_ms for one in OPERATORS.types]
        assert tab.charts("roofline")[0]["traces"][0]["y"] == [5]
        frames, *_, heat = tab.charts("timeline")
        assert (len(frames["layout"]["shapes"]), max(heat["traces"][0]["y"])) == (2, 95)
        assert "1.75 ms" in tab.text() and "may hold operators on the CPU" in tab.text()
        assert MARKUP in tab.text() and tab.page.locator("main img").count() == 0
        assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        link = tab.page.get_attribute("a:text('its trace')", "href")
        assert server.get(f"/{link}") == (200, trace.encode(slow))

        assert "outputs are wrong" in tab.open(PAGES["wrong"]).text(".banner.bad")
        assert not tab.texts(".finding, .tile")
        assert "There is no profile: it is one block." in tab.open(PAGES["opaque"]).text()


def test_a_link_to_a_diagnosis_that_is_not_there_is_explained(server):
    assert "not among these results" in server.document(f"diagnosis-{'0' * 16}")["problem"]
    assert server.get(f"/reports/{'0' * 16}-trace.json")[0] == 404


@pytest.mark.slow
def test_an_export_has_the_same_page_and_the_rankings_pass_over_diagnoses(bench, browser):
    folder = save(bench.folder / "results", run=report("pi"), **FOUND)
    for command in (["leaderboard"], ["export"], ["visualize", "--export", "site"]):
        done = bench(*command)
        assert "Not used" not in done.stdout + done.stderr
    site = folder.with_name("site")
    with Tab(browser, f"{site.as_uri()}/") as tab:
        assert tab.open(PAGES["slow"]).charts("roofline")[0]["drawn"]
        link = tab.page.get_attribute("a:text('its trace')", "href")
    assert json.loads((site / link).read_text())["traceEvents"]
