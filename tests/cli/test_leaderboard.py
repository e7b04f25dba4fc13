"""`bench leaderboard` and `bench export`."""

import csv
import io
import json
import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from accelbench.cli import leaderboard, terminal

from support import soak_series
from support.reports import MARKUP, forged, own_model, report, save

FAST, SLOW = report("fast", ms=5, watts=8), report(MARKUP, ms=20, watts=4, device="npu")


@pytest.fixture
def results(bench):
    soak = soak_series.report_of(soak_series.simulate(0, soak_series.Scene(duration_s=60)))
    folder = save(
        bench.folder / "results",
        slow=SLOW,
        fast=FAST,
        cheat=forged(report("cheat\x1b[2J\u202e")),
        own=report("fast", model=own_model()),
        soak=soak,
    )
    (folder / "cut.json").write_text("{")
    return folder


def lines_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_leaderboard_takes_reports_and_folders_as_export_does(bench, results):
    save(bench.folder / "more", other=report("other"))
    named = ("results/fast.json", "more", "--json")
    shown = bench("leaderboard", *named).stdout
    assert shown == bench("export", *named).stdout
    (board,) = json.loads(shown)["models"]
    devices = {row["values"]["device"] for group in board["groups"] for row in group["rows"]}
    assert devices == {"fast", "other"}


def test_the_terminal_gets_the_ranking_and_names_as_text(bench, results):
    out = bench("leaderboard").stdout
    first, second = re.findall(r"^ (\d) +(.*?) \(2 threads\) .* fp32 +1 +(\S+)", out, re.M)[:2]
    assert first == ("1", "fast", terminal.number(FAST.results[0].score.total))
    assert second == ("2", MARKUP, terminal.number(SLOW.results[0].score.total))
    for words in (
        "All: watts from meter, scope board",
        "≥100",
        "cheat?[2J? (2 threads): results[0].score.total is 9999.0",
        "detector (own model, aaaaaaaa)",
        "Soak of model0 on board",
        "Not used: cut.json is not valid JSON",
        "self-consistent, not authentic",
    ):
        assert words in out


def test_a_narrow_terminal_loses_whole_columns_and_keeps_what_differs(results, monkeypatch):
    screen = Console(file=io.StringIO(), width=80, markup=False)
    monkeypatch.setattr(terminal, "console", lambda: screen)
    leaderboard.leaderboard_command([str(results)], ["mobilenetv2"], False, False)
    out = screen.file.getvalue()
    assert "onnxruntime:npu" in out and "A wider terminal" in out
    assert terminal.number(SLOW.results[0].score.total) in out
    assert "Stability" not in out and "…" not in out
    assert re.search(r"Rank +Device +Batch +Total +QPS .*P99 ms +Power W", out)


@pytest.mark.parametrize("width", [56, 80])
def test_a_narrow_terminal_keeps_what_paced_runs_are_ranked_on(tmp_path, monkeypatch, width):
    save(tmp_path, a=report("a", model=own_model(), rate_hz=30, watts=4))
    screen = Console(file=io.StringIO(), width=width, markup=False)
    monkeypatch.setattr(terminal, "console", lambda: screen)
    leaderboard.leaderboard_command([str(tmp_path)], [], False, False)
    assert re.search(r"Batch .*P99 from due ms", screen.file.getvalue())


def test_json_holds_the_chosen_model_ranked_without_power(bench, results):
    asked = ("leaderboard", "--json", "--without-power", "--models", "MobileNet-V2")
    found = json.loads(bench(*asked).stdout)
    (board,) = found["models"]
    rows = board["groups"][0]["rows"]
    assert [(row["rank"], row["file"]) for row in rows] == [(1, "fast.json"), (2, "slow.json")]
    assert (found["with_power"], rows[0]["values"]["efficiency"]) == (False, None)
    assert [one["file"] for one in found["unused"]] == ["cut.json"]


def test_prefill_and_published_weights_reach_the_terminal_and_the_exports(bench):
    save(
        bench.folder / "results",
        language=report("a", official="qwen3-0.6b", ms=500),
        published=report("a", official="whisper", weights="published"),
        other=FAST,
    )
    for command in ("leaderboard", "export --format md"):
        out = bench(*command.split(), "--models", "veryslow").stdout
        assert "whisper (published weights)" in out and "mobilenetv2" not in out
        assert out.count("Prefill tokens/s") == 1 and re.search(r" 2\.00[ |]+256 ", out)
        assert "Generating text is far slower" in out
    lines = lines_of(bench("export").stdout)
    assert [(one["model"], one["weights"], one["prefill_tokens_per_s"]) for one in lines] == [
        ("mobilenetv2", "seeded", ""),
        ("qwen3-0.6b", "seeded", "256.0"),
        ("whisper", "published", ""),
    ]


def test_models_chooses_among_soaks_too(bench, results):
    (line,) = lines_of(bench("export", "--models", "model0").stdout)
    assert line["file"] == "soak.json"
    assert "Soak of" not in bench("leaderboard", "--models", "mobilenetv2").stdout
    assert "Choose from: model0." in bench.refusal("export", "results/soak.json", "--models", "vit")


def test_an_empty_folder_says_what_to_run(bench):
    assert "bench run --models mobilenetv2" in bench("leaderboard").stdout


def test_csv_has_every_run_at_full_precision(bench, results):
    save(results, again=report("fast", ms=4, watts=8))
    run = bench("export", "--output", "out/all.csv")
    assert "Not used: cut.json" in run.stderr
    data = (bench.folder / "out/all.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbfmodel,")
    lines = {line["file"]: line for line in lines_of(data.decode("utf-8-sig"))}
    assert {name: (line["standing"], line["rank"]) for name, line in lines.items()} == {
        "fast.json": ("ranked", "1"),
        "again.json": ("other run", ""),
        "slow.json": ("ranked", "2"),
        "cheat.json": ("unverifiable", ""),
        "own.json": ("ranked", "1"),
        "soak.json": ("soak", ""),
    }
    slow, (own,) = lines["slow.json"], SLOW.results
    assert (float(slow["total"]), float(slow["qps"])) == (own.score.total, own.headline.qps.median)
    assert slow["memory_is_lower_bound"] == "True"
    assert (lines["cheat.json"]["total"], lines["own.json"]["mean_w"]) == ("", "")
    assert "mean_w, joules_per_item: the meter died" in lines["own.json"]["null_reasons"]


def test_a_dash_is_standard_output(bench, results):
    assert bench("export", "-o", "-").stdout == bench("export").stdout
    assert not (bench.folder / "-").exists()


def test_csv_by_batch_gives_the_reason_for_a_skipped_one(bench):
    save(bench.folder, a=report("a", skip_from=4))
    lines = lines_of(bench("export", "a.json", "--batches").stdout)
    assert [(one["batch"], one["is_operating_point"], one["p50_ms"]) for one in lines[:3]] == [
        ("1", "True", "10.0"),
        ("2", "False", "20.0"),
        ("4", "False", ""),
    ]
    assert lines[2]["null_reasons"] == "skipped (oom): the kernel killed it"


def test_no_name_becomes_a_formula_or_a_number_in_a_spreadsheet(bench):
    names = {
        "=1+1": "'=1+1",
        "\t@SUM(A1)": "'@SUM(A1)",
        "-2+3": "'-2+3",
        "pi;+A1": "pi;'+A1",
        "1e5": "'1e5",
        'Pi "5", 8 GB\nrev 1': 'Pi "5", 8 GB rev 1',
    }
    save(bench.folder / "results", **{f"r{n}": report(name) for n, name in enumerate(names)})
    assert {line["device"] for line in lines_of(bench("export").stdout)} == set(names.values())


def test_markdown_renders_a_name_as_the_text_that_it_is(bench):
    name = f"{MARKUP} | *a* [b](c) `d` \\"
    save(bench.folder / "results", a=report(name))
    tokens = MarkdownIt().enable("table").parse(bench("export", "--format", "md").stdout)
    parts = [child for token in tokens for child in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    assert f"{name} (2 threads)" in [part.content for part in parts]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("leaderboard --results nowhere", "does not exist. Give reports"),
        ("leaderboard --models mobilnet", "Did you mean mobilenetv2?"),
        ("export results/cut.json", "not valid JSON"),
        ("export -o all.xlsx", "End its name with .csv or .md"),
        ("export --format csv -o results/fast.json", "is a report, and would be lost"),
        ("export -o new/", "names a folder. Give --output a file, such as new/all.csv"),
        ("export -o results", "names a folder"),
        ("export -o results/cut.json/all.csv", "results/cut.json is not a folder"),
        ("export --format md --batches", "--batches is for CSV"),
    ],
)
def test_a_bad_request_gets_one_line(bench, results, arguments, words):
    assert words in bench.refusal(*arguments.split())
