"""Editing any one figure of a real report is found, and the figure is named."""

import json

import pytest

from accelbench import report_file
from accelbench.verification.verify import verify

from support import sysfs
from support.runs import INSTANT_METER, Bench, python_meter

FIGURES = (
    *("batches", "repeats", "operating_point", "headline", "score"),
    *("official", "tier", "reference"),
)
WORDING = {"null_reasons", "detail", "description", "origin", "evidence"}
OTHER_WORD = {"ok": "wrong_output", "board": "wall", "integrated": "counter", "p99": "p50"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """With power, temperature, clock and VRAM, so that no figure is null."""
    with Bench(tmp_path_factory.mktemp("verify")) as bench:
        bench.use_gpu("memory,processes")
        sysfs.thermal_zone(bench.sysroot, 0, "cpu", 50_000)
        sysfs.cpu_policy(bench.sysroot, 0, 2_000_000, 2_000_000)
        flags = ("--min-seconds", "1.1", "--repeats", "2")
        meter = ("--power-command", python_meter("6 + math.sin(t)"))
        run = bench.run(
            "mobilenetv2", *flags, *meter, batches="1,2", config={"power": INSTANT_METER}
        )
    assert run.result["score"]["efficiency"] is not None
    return run.report_path.read_text()


def leaves(value, place):
    if isinstance(value, dict):
        for key in value.keys() - WORDING:
            yield from leaves(value[key], (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*place, index))
    elif value is not None:
        yield place, value


def edits(value):
    if isinstance(value, bool):
        return [not value, None]
    if isinstance(value, str):
        return [OTHER_WORD.get(value, "other")]
    slight = value + 1 if isinstance(value, int) else value * 1.000001 + 1e-9
    return [slight, value * 2 + 1, -value - 1, None]


def edited(text, place, value):
    holder = report = json.loads(text)
    for step in ("results", 0, *place[:-1]):
        holder = holder[step]
    holder[place[-1]] = value
    return json.dumps(report)


def complaints(path, text):
    path.write_text(text)
    try:
        return " ".join(" ".join(problem) for problem in verify(report_file.read(path)))
    except report_file.MalformedReportError as error:
        return error.key


def test_every_edited_figure_is_named(original, tmp_path):
    result = json.loads(original)["results"][0]
    figures = [leaf for key in FIGURES for leaf in leaves(result[key], (key,))]
    assert len(figures) > 140
    for place, value in figures:
        key = next(step for step in reversed(place) if isinstance(step, str))
        for wrong in edits(value):
            found = complaints(tmp_path / "edited.json", edited(original, place, wrong))
            assert key in found, (place, wrong)


def test_no_edit_of_the_evidence_breaks_the_verifier(original, tmp_path):
    result = json.loads(original)["results"][0]
    places = [
        *leaves(result["repeats"][0]["evidence"], ("repeats", 0, "evidence")),
        *leaves(result["idle"], ("idle",)),
    ]
    first_of_each = [
        place for place, _ in places if not isinstance(place[-1], int) or not place[-1]
    ]
    caught = [
        complaints(tmp_path / "edited.json", edited(original, place, wrong))
        for place in first_of_each
        for wrong in (0, -1, 10**30, 10**400, 1e308, None, [])
    ]
    assert sum(map(bool, caught)) > len(caught) / 2


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        (("model", "sha256"), "0" * 64, "model.sha256"),
        (("batches", 0, "power"), None, "batches[0].power"),
        (("batches", 0, "evidence"), None, "batches[0].status"),
        (("batches", 0, "evidence", "timing", "peak_rss_bytes"), 2**25, "rss_mb"),
        (("batches", 0, "evidence", "timing", "histogram", "counts", 0), 9999, "histogram"),
        (("batches", 0, "evidence", "power", "per_window", 0, "values", 3), 1.0, "mean_w"),
        (("batches", 0, "evidence", "deviation", "error"), 1e9, "check.passed"),
        (("method", "min_seconds"), 2, "min_seconds"),
        (("repeats",), [], "score"),
        (("unofficial_reasons",), [], "unofficial_reasons"),
        (("model", "fixed_batch"), 4, "fixed_batch"),
        (("disclosure", "operators_in_model", "Conv"), 1, "Conv"),
        (("score",), None, "score"),
    ],
)
def test_other_tampering_is_named(original, tmp_path, place, value, named):
    assert named in complaints(tmp_path / "edited.json", edited(original, place, value))


def test_the_best_repeat_cannot_stand_twice(original, tmp_path):
    best = json.loads(original)["results"][0]["repeats"][0]
    assert "overlap" in complaints(tmp_path / "twice.json", edited(original, ("repeats", 1), best))


def test_the_command_exits_1_and_names_the_figure(original, bench):
    (bench.folder / "edited.json").write_text(edited(original, ("score", "total"), 999.0))
    assert "results[0].score.total is 999.0" in bench("verify", "edited.json", code=1).stdout
    answer = json.loads(bench("verify", "edited.json", "--json", code=1).stdout)
    assert [problem["key"] for problem in answer["problems"]] == ["results[0].score.total"]
    assert "does not verify" in bench.refusal(
        "run", "--models", "resnet50", "--reference", "edited.json"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_report_saved_again_by_an_editor_still_verifies(original, bench, encoding):
    report = json.loads(original) | {"note": "a later field"}
    text = json.dumps(report, indent=4, sort_keys=True).replace("\n", "\r\n")
    (bench.folder / "saved.json").write_bytes(text.encode(encoding))
    assert "verifies" in bench("verify", "saved.json").stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ('{"format": "accelbench-report/1", "rules": 1, "resul', "not valid JSON"),
        ('{"format": "accelbench-report/2"}', "Upgrade"),
        ("[1, 2]", "not an accelbench report"),
        ("[" * 200_000, "nests too deeply"),
    ],
    ids=["empty", "cut short", "later", "other", "deep"],
)
def test_what_is_not_a_report_is_refused(bench, text, words):
    (bench.folder / "file.json").write_text(text)
    assert words in bench.refusal("verify", "file.json")
