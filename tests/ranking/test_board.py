"""Who ranks with whom, and where."""

import itertools

import pytest
from msgspec.structs import replace

from accelbench.measure.conclude import conclude
from accelbench.ranking.board import boards
from accelbench.ranking.entries import entries_of
from accelbench.ranking.overview import overview
from accelbench.ranking.rows import place
from accelbench.report import Advice, Figures, Reference

from support.reports import edited, forged, own_model, report, result

SCORES = ("total", "performance", "efficiency", "resource", "stability")


def entries(*reports):
    return [entry for n, one in enumerate(reports) for entry in entries_of(one, f"{n}.json")]


def groups(*reports, power=True):
    (board,) = boards(entries(*reports), power)
    return {group.title: group.rows for group in board.groups}


def rows(*reports, power=True):
    (only,) = groups(*reports, power=power).values()
    return only


def places(ranking):
    return [(row.values["device"], place(row)) for row in ranking]


def test_a_row_has_the_figures_of_its_report():
    one = report("pi", ms=4, growth=0.6, watts=5, mb=120, spread=0.1)
    (row,), (own,) = rows(one), one.results
    assert own.operating_point == row.values["batch"] == 64
    assert {key: row.values[key] for key in SCORES} == {
        key: getattr(own.score, key) for key in SCORES
    }
    for key in ("qps", "p50_ms", "p99_ms", "mean_w", "joules_per_item", "memory_mb"):
        assert row.values[key] == getattr(own.headline, key).median
    assert (row.total_low, row.total_high) == pytest.approx(
        [own.score.total * getattr(own.headline.relative_total, end) for end in ("min", "max")]
    )
    assert (row.power_scope, row.power_source) == ("board", "meter")


def test_only_the_same_precision_and_power_scope_rank_together():
    reports = [
        report("slow", ms=20, watts=5),
        report("fast", ms=10, watts=5),
        report("wall", ms=5, watts=9, scope="wall"),
        report("bare", ms=15),
        report("half", ms=2, watts=5, precision="fp16"),
    ]
    assert {title: places(ranking) for title, ranking in groups(*reports).items()} == {
        "fp32, board power": [("fast", "1"), ("slow", "2")],
        "fp32, wall power": [("wall", "1")],
        "fp32, without power": [("bare", "1")],
        "fp16, board power": [("half", "1")],
    }
    switched = groups(*reports, power=False)
    assert list(switched) == ["fp32, without power", "fp16, without power"]
    in_order = [row.values["device"] for row in switched["fp32, without power"]]
    assert in_order == ["wall", "fast", "bare", "slow"]


def test_without_power_a_metered_run_scores_as_if_it_had_no_meter():
    (switched,), (unmetered,) = rows(report("a", watts=5), power=False), report("a").results
    assert switched.values["total"] == unmetered.score.total
    assert (switched.values["efficiency"], switched.values["mean_w"]) == (None, pytest.approx(5))
    assert switched.null_reasons["efficiency"] == "ranked without power"


def test_a_tie_spans_the_places_that_overlap_leaves_open():
    speeds = {"a": 10, "b": 10.8, "c": 11.7, "d": 20}
    ranking = rows(*(report(name, ms=ms, spread=0.05) for name, ms in speeds.items()))
    assert places(ranking) == [("a", "1-2 tied"), ("b", "1-3 tied"), ("c", "2-3 tied"), ("d", "4")]


@pytest.mark.parametrize(("runs_ms", "counted_ms"), [((5, 12, 13), 12), ((5, 12), 12)])
def test_a_device_is_not_ranked_on_its_luckiest_run(runs_ms, counted_ms):
    steady, lucky = rows(report("steady", ms=10), *(report("lucky", ms=ms) for ms in runs_ms))
    assert (steady.values["device"], lucky.values["device"]) == ("steady", "lucky")
    assert lucky.values["p50_ms"] == pytest.approx(counted_ms)
    assert len(lucky.runs) == len(runs_ms)
    assert lucky.total_high > steady.total_high  # Its spread is that of all its runs.


def test_edited_copies_of_a_lucky_run_do_not_move_the_median():
    lucky = report("pi", ms=5)
    copies = [edited(lucky, system=f"Linux {n}") for n in range(5)]
    (row,) = rows(*copies, report("pi", ms=12), report("pi", ms=13))
    assert (row.values["p50_ms"], len(row.runs)) == (pytest.approx(12), 3)


def test_a_run_under_two_names_is_pointed_out():
    one = report("pi")
    ranking = rows(one, edited(one, name="other"), report("honest", ms=20))
    assert [row.cautions for row in ranking] == [["same measurements as another result"]] * 2 + [[]]


def test_a_meter_that_the_run_doubted_is_pointed_out_in_the_ranking():
    codes = ("power_unchanged", "power_still", "few_samples")
    warnings = [Advice(code=code, message="", remedy="") for code in codes]
    (row,) = rows(report("pi", replace(result(watts=1), warnings=warnings)))
    assert row.cautions == ["doubtful watts"]


def test_what_differs_in_a_set_up_is_marked():
    ranking = rows(
        edited(report("pi", ms=5), memory_mb=7900),
        edited(report("pi", ms=6), memory_mb=3900),
        edited(report("nuc", ms=7, settings={"optimization": "basic"}), memory_mb=16000),
    )
    marked = [row.differences for row in ranking]
    assert marked == [["memory 8 GB"], ["memory 4 GB"], ["optimization: basic"]]


def test_adding_or_removing_a_report_changes_no_other_score():
    pool = entries(
        report("a", ms=10, watts=5),
        report("a", ms=11, watts=5),
        report("record", ms=0.5, watts=1, mb=10),
        report("bare", ms=300, mb=4000),
        report("quick", repeats=0, watts=2),
        forged(report("cheat", watts=5)),
    )

    def totals(some, power):
        found = [row for one in boards(some, power) for group in one.groups for row in group.rows]
        of_runs = {run.id: run.total for row in found for run in row.runs}
        return of_runs, {row.id: [row.values[key] for key in SCORES] for row in found}

    for power in (True, False):
        alone = {one.id: totals([one], power)[1][one.id] for one in pool}
        assert sum(scores[0] is not None for scores in alone.values()) == 5
        for size in range(2, len(pool) + 1):
            for some in itertools.combinations(pool, size):
                of_runs, of_rows = totals(some, power)
                assert {*of_runs, *of_rows} == {one.id for one in some}
                assert of_rows == {key: alone[key] for key in of_rows}
                assert of_runs == {key: alone[key][0] for key in of_runs}


def test_the_order_of_the_files_changes_nothing():
    pool = entries(*(report(name) for name in "aabc"))
    assert boards(pool, True) == boards(pool[::-1], True)


def test_results_that_cannot_rank_stand_apart_with_the_reason():
    found = groups(
        report("good"),
        report("quick", repeats=0),
        report("tiny", skip_from=1),
        forged(report("cheat")),
    )
    (quick,), (tiny,), (cheat,) = (found[key] for key in ("Unofficial", "Failed", "Unverifiable"))
    assert places(found["fp32, without power"]) == [("good", "1")]
    assert (quick.rank, quick.reasons) == (None, ["fewer than 5 repeats"])
    assert quick.values["total"] and quick.total_low is None  # One process has no spread.
    assert tiny.reasons[1] == "skipped (oom): the kernel killed it, at batch 1, 2, 4, 8, 16, 32, 64"
    assert cheat.reasons[0].startswith("results[0].score.total is 9999.0")
    for row in (tiny, cheat):
        assert not [value for value in row.values.values() if isinstance(value, (int, float))]
        assert row.null_reasons["qps"]


def test_one_forged_result_does_not_cost_a_report_its_others():
    honest = [result(model=own_model(f"m{n}", f"{n:064x}")) for n in range(10)]
    honest[1:1] = forged(report("a")).results
    standings = [entry.standing for entry in entries(report("a", *honest))]
    assert standings == ["ranked", "unverifiable"] + ["ranked"] * 9


def test_a_file_that_only_claims_an_official_name_is_titled_apart():
    (real,) = report("a").results
    other = replace(real, model=replace(real.model, sha256="f" * 64))
    titles = [board.title for board in boards(entries(report("b", other), report("a", real)), True)]
    assert titles == ["mobilenetv2", "mobilenetv2 (unknown file, ffffffff)"]


def test_published_weights_have_a_leaderboard_of_their_own():
    kinds = ("published", "seeded")
    found = boards(entries(*(report(k, official="resnet50", weights=k) for k in kinds)), True)
    assert {board.title: places(board.groups[0].rows) for board in found} == {
        "resnet50": [("seeded", "1")],
        "resnet50 (published weights)": [("published", "1")],
    }


def test_inputs_set_a_ranking_apart_only_where_their_values_were_chosen_or_set_the_work():
    values = {
        "old": "noise",
        "new": "synthetic images",
        "set": "0.5, from the config",
        "real": "5 items given with --inputs, CRC-32 0000abcd",
        "loop": "ones; the time depends on these values",
    }
    found = groups(*(report(name, model=own_model(values=one)) for name, one in values.items()))
    title = "fp32, without power, input x of 1x3x224"
    assert {key: {row.values["device"] for row in ranking} for key, ranking in found.items()} == {
        title: {"old", "new"},
        **{f"{title} ({values[name]})": {name} for name in ("set", "real", "loop")},
    }


@pytest.mark.parametrize(("device", "mark"), [("cpu", None), ("npu", "≥")])
def test_memory_that_leaves_out_an_accelerator_is_a_lower_bound(device, mark):
    (row,) = rows(report("a", device=device))
    assert row.marks.get("memory_mb") == mark


def test_an_own_model_is_known_by_its_hash_and_ranked_with_no_reference():
    model = own_model()
    (board, other) = boards(
        entries(
            report("slow", model=model, ms=20),
            report("fast", model=own_model("renamed"), ms=10),
            report("large", model=own_model(size=640)),
            report("late", model=model, ms=40, rate_hz=30),
            report("prompt", model=model, ms=20, rate_hz=30),
            report("retrained", model=own_model(sha256="b" * 64)),
        ),
        True,
    )
    assert (board.title, other.model.sha256) == ("detector (own model, aaaaaaaa)", "b" * 64)
    found = {group.title.removeprefix("fp32, without power, "): group for group in board.groups}
    assert {title: places(group.rows) for title, group in found.items()} == {
        "input x of 1x3x224": [("fast", "1"), ("slow", "2")],
        "input x of 1x3x640": [("large", "1")],
        "paced at 30 Hz, batch 1, input x of 1x3x224": [("prompt", "1"), ("late", "2")],
    }
    slow = found["input x of 1x3x224"].rows[1]
    assert slow.values["total"] is None and "--reference" in slow.null_reasons["total"]
    assert slow.percent_of_first == pytest.approx(100 * 0.5**0.57)
    paced = found["paced at 30 Hz, batch 1, input x of 1x3x224"].rows
    assert [row.values["missed_percent"] for row in paced] == [0, 100]


def test_totals_against_different_baselines_do_not_rank_together():
    def against(name, qps, words):
        figures = Figures(qps=qps, p50_ms=10, qps_per_w=None, memory_mb=100, tail_gap_ms=0)
        reference = Reference(figures=figures, origin="report", description=words)
        return report(name, conclude(replace(result(model=own_model()), reference=reference)))

    first, second = against("a", 100, "a PC"), against("b", 100, "a PC")
    found = groups(first, second, against("c", 1, "a Pi"))
    sizes = {title.rpartition(", ")[2]: len(ranking) for title, ranking in found.items()}
    assert sizes == {"100 is a PC": 2, "100 is a Pi": 1}
    assert len(groups(first, against("c", 1, "a PC"))) == 2  # Their titles differ too.


def test_the_overview_has_each_devices_best_set_up_and_a_typical_unofficial_run():
    every = entries(
        report("pi", ms=20, threads=1),
        report("pi", ms=10, threads=4),
        report("pi", ms=1, repeats=0),
        *(report("quick", ms=ms, repeats=0) for ms in (2, 4, 5)),
    )
    cells = {name: next(iter(own.values())) for name, own in overview(boards(every, True)).items()}
    assert {name: (one.standing, one.values["qps"], one.others) for name, one in cells.items()} == {
        "pi": ("ranked", pytest.approx(100), 2),
        "quick": ("unofficial", pytest.approx(250), 2),
    }
