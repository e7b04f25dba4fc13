"""Several backends on one leaderboard, and in its exports."""

import csv
import io

import pytest
from msgspec.structs import replace

from accelbench import request
from accelbench.cli import standings
from accelbench.cli.export_csv import to_csv
from accelbench.cli.leaderboard import leaderboard_command
from accelbench.errors import InputError
from accelbench.measure.baseline import reference_for
from accelbench.measure.score import NOT_OUR_PROCESS
from accelbench.ranking.board import boards
from accelbench.ranking.entries import entries_of
from accelbench.ranking.overview import overview
from accelbench.report import Footprint
from accelbench.zoo import catalogue

from support.evidence import histogram_of
from support.reports import BROWSER, SPLIT, STEP, own_model, report, result, save

UNSEEN = {"timing": {"memory_seen": False}, "backend": {"hardware": "elsewhere"}}


def run(told=(), **asked):
    return result(told=dict(told), model=own_model(), **asked)


def board_of(*results):
    (board,) = boards(entries_of(report("pi", *results), "a.json"), True)
    return board


def rows(*results):
    (only,) = board_of(*results).groups
    assert only.standing == "ranked", only.rows[0].reasons
    return only.rows


def lent(version, runtime_mb):
    return {"settings": {"python": version}, "footprint": Footprint(runtime_mb=runtime_mb)}


def test_streams_rank_apart():
    board = board_of(run(), run(backend={"streams": 2}), run(backend={"name": "openvino"}))
    assert [(g.title.split(", ")[:2], len(g.rows)) for g in board.groups] == [
        (["fp32", "without power"], 2),
        (["fp32", "2 streams"], 1),
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"backend": {"name": "openvino"}}),
        ({}, {"device": "xnnpack"}),
        ({"backend": {"hardware": "cuda:0"}}, {"backend": {"hardware": "cuda:1"}}),
        ({}, {"told": {"options": {"optimization": "off"}}}),
        ({"told": {"options": {"lib": "/a/x.so"}}}, {"told": {"options": {"lib": "/b/x.so"}}}),
        ({}, {"told": lent("3.11.2", 70)}),
        ({"told": lent("3.11.2", 70)}, {"told": lent("3.12.1", 70)}),
        ({"told": lent("3.11.2", 70)}, {"told": lent("3.11.2", 250)}),
        ({}, {"told": {"steps": [STEP]}}),
        ({"told": {"steps": [STEP]}}, {"told": {"steps": [replace(STEP, version="3")]}}),
        ({"told": {"steps": [STEP]}}, {"told": {"steps": [replace(STEP, options={})]}}),
        ({}, {"told": {"placement": SPLIT}}),
        ({}, {"told": {"fallbacks": ["the worker gave way to the main thread"]}}),
        ({"told": {"browser": BROWSER}}, {"told": {"browser": replace(BROWSER, user_agent="F")}}),
    ],
)
def test_unlike_set_ups_get_a_row_each_and_can_be_told_apart(first, second):
    found = rows(run(**first), run(ms=20, **second))
    assert [len(row.runs) for row in found] == [1, 1]
    looks = [(row.values["backend"], row.differences, row.cautions) for row in found]
    assert looks[0] != looks[1]


def test_what_differs_between_identical_runs_does_not_part_them():
    def same(port, **step):
        told = {
            "steps": [replace(STEP, **step)],
            "fallbacks": [f"http://127.0.0.1:{port}/worker.js did not load"],
            "strict": port == 1,
        }
        return run(told)

    (row,) = rows(same(1), same(2, cached=True, seconds=9.0, sha256="3" * 64))
    assert len(row.runs) == 2


@pytest.mark.parametrize(
    ("asked", "mark"),
    [
        ({"told": {"placement": SPLIT}}, "1 node on the CPU (1 Det), 2 partitions"),
        ({"told": {"fallbacks": ["to one thread"]}}, "fell back: to one thread"),
        ({"told": {"browser": BROWSER}}, "software GPU"),
        ({"device": "cuda", "backend": {"hardware": "cpu"}}, "ran on the CPU"),
        ({"device": "cuda", "told": {"placement": None}}, "not known where its nodes ran"),
        ({"told": {"precision_asked": "fp16"}}, "fp16 was asked for"),
        ({"precision": "fp16", "backend": {"computed_in": "fp32"}}, "computed in fp32"),
    ],
)
def test_a_surprise_is_marked_on_its_row_and_in_the_overview(asked, mark):
    board = board_of(run(**asked))
    (cell,) = overview([board])["pi"].values()
    assert board.groups[0].rows[0].cautions == cell.surprises == [mark]


def test_a_plain_run_has_no_mark_and_another_backends_options_are_not_its_differences():
    other = run({"options": {"pinning": "1"}}, backend={"name": "openvino", "version": "9"})
    found = rows(run(), run(threads=1), other)
    assert [(row.cautions, row.differences) for row in found] == [([], [])] * 3


def test_a_row_names_only_the_conversion_options_that_differ_and_ignores_a_failed_run():
    def converted(data):
        step = replace(STEP, options={"to": "small", "data": data})
        return run({"steps": [step], "settings": {"call": "run"}})

    failed = run({"settings": {}, "steps": [replace(STEP, tool="other")]}, skip_from=1)
    ranking, _ = board_of(converted("a" * 64), converted("b" * 64), failed).groups
    assert sorted(row.differences for row in ranking.rows) == [
        ["converted with data=aaaaaaaa"],
        ["converted with data=bbbbbbbb"],
    ]


def test_an_official_model_that_was_narrowed_is_ranked_and_its_operators_are_else_checked():
    sha256 = catalogue.find("mobilenetv2").sha256
    told = {"operators_in_model": {"QuantizeLinear": 65}, "precision_asked": "int8"}
    for source, standing in ((sha256, "ranked"), ("0" * 64, "unverifiable")):
        step = replace(STEP, source_sha256=source, options={"to": "int8"})
        (group,) = board_of(result(precision="int8", told=told | {"steps": [step]})).groups
        assert group.standing == standing


def test_memory_that_was_not_seen_is_never_a_number():
    (group,) = board_of(run(**UNSEEN)).groups
    (row,) = group.rows
    assert (group.standing, row.reasons) == ("unofficial", ["memory not measured"])
    assert (row.values["memory_mb"], row.values["total"], row.percent_of_first) == (None,) * 3
    assert row.null_reasons["memory_mb"] == NOT_OUR_PROCESS
    assert not any("memory_mb" in point.values | point.marks for point in row.points)


def test_the_first_backend_that_can_be_scored_is_the_reference_for_all(tmp_path):
    results = run(**UNSEEN), run(ms=5, backend={"name": "openvino"}), run(ms=20)
    save(tmp_path, base=report("pi", *results), unseen=report("pi", results[0]))
    baselines = request.baselines(tmp_path / "base.json")
    for model in (own_model(), own_model("pruned", "b" * 64)):
        chosen = reference_for(model, baselines)
        assert chosen.description == "detector on pi with openvino:cpu, from base.json"
        assert chosen.figures.qps == results[1].headline.qps.median
    with pytest.raises(InputError, match="whose memory was measured"):
        request.baselines(tmp_path / "unseen.json")


@pytest.mark.parametrize("each_batch", [False, True])
def test_csv_has_the_disclosure_as_text_and_a_reason_for_what_is_empty(tmp_path, each_batch):
    told = {"placement": SPLIT, "steps": [STEP], "fallbacks": ["=1+1"], "precision_asked": "fp16"}
    gaps = {"timer_gaps": histogram_of([20_000_000] * 9 + [300_000_000]), "memory_seen": False}
    results = run(told, backend={"streams": 2}), run(backend={"name": "browser"}, timing=gaps)
    save(tmp_path, a=report("pi", *results))
    found, entries = standings.load([str(tmp_path)], [], True)
    lines = list(csv.DictReader(io.StringIO(to_csv(found, entries, each_batch))))
    split, browser = lines[0], lines[-1]
    keys = ("streams", "cpu_nodes", "partitions", "precision_asked", "fallbacks", "conversions")
    assert [split[key] for key in keys] == ["2", "1", "2", "fp16", "'=1+1", "narrower 2"]
    assert split["conversion_options"] == "to=small"
    assert (float(split["runtime_mb"]), split["load_s"], split["blocking_max_ms"]) == (70, "", "")
    assert "load_s, first_call_ms: " in split["null_reasons"]
    assert float(browser["blocking_max_ms"]) == 300
    assert browser["memory_mb"] == browser["memory_is_lower_bound"] == ""
    assert f"memory_mb: {NOT_OUR_PROCESS}" in browser["null_reasons"]


def test_the_terminal_says_which_backend_a_remark_is_of(tmp_path, capsys):
    split = run({"placement": SPLIT}, device="cuda")
    save(tmp_path, a=report("pi", run(), split, run(backend={"streams": 2})))
    leaderboard_command([str(tmp_path)], [], False, False)
    out = capsys.readouterr().out
    assert "pi (onnxruntime:cuda, 2 threads): 1 node on the CPU (1 Det), 2 partitions" in out
    assert "pi (2 streams of 2 threads)" in out
