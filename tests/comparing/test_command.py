"""What `bench compare` does without measuring: saved runs, its flags and its refusals."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from accelbench import report_file
from accelbench.cli import run
from accelbench.cli.compare_flags import compare
from accelbench.errors import InputError

from support import models, pairs, reports


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCELBENCH_HOME", str(tmp_path / "home"))
    return tmp_path


def command(*arguments):
    done = CliRunner().invoke(compare, arguments, standalone_mode=False, catch_exceptions=False)
    return done.return_value, done.stdout


def compared(folder, before, after, *flags):
    reports.save(folder, before=before, after=after)
    status, text = command("before.json", "after.json", "--json", *flags)
    return status, json.loads(text)


def refusal(*arguments):
    with pytest.raises(InputError) as error:
        command(*arguments)
    return str(error.value)


def test_saved_runs_are_compared_with_their_differences_and_a_word_on_drift(folder):
    after = replace(reports.report("Pi", ms=12, threads=4, mb=150), versions={"accelbench": "1"})
    status, found = compared(folder, reports.report("Pi", ms=10), after, "--markdown", "new/pr.md")
    low, high = found["interval_percent"]
    assert (status, found["verdict"], found["method"]) == (1, "slower", "reports")
    assert 18 < low < 20 < high < 22 and found["memory"]["change_percent"] == pytest.approx(50)
    assert {one["name"]: one["candidate"] for one in found["differences"]} == {
        "threads": "4",
        "accelbench version": "1",
    }
    assert "drift" in found["notes"][0] and "drift" in (folder / "new/pr.md").read_text()
    assert not (folder / "results").exists()


def test_they_are_compared_at_one_batch_when_the_operating_point_flips(folder):
    before, after = reports.report("Pi", growth=1.0), reports.report("Pi", growth=0.5)
    assert (before.results[0].operating_point, after.results[0].operating_point) == (1, 64)
    status, found = compared(folder, before, after, "--threshold", "5%")
    assert (status, found["batch"], found["verdict"]) == (0, 1, "same")
    assert "batches 1 and 64" in found["notes"][1]
    assert "after.json has one process at this batch" in found["notes"][2]
    _, found = compared(folder, before, after, "--batch", "4")
    assert found["change_percent"] == pytest.approx(-50, abs=0.1)
    assert (found["verdict"], found["interval_percent"]) == ("inconclusive", None)
    assert "did not both measure batch 3" in refusal("before.json", "after.json", "--batch", "3")


def test_wrong_answers_in_a_saved_run_fail_the_gate(folder):
    status, found = compared(folder, reports.report("Pi"), reports.report("Pi", ms=5, error=2))
    assert (status, found["verdict"]) == (1, "inconclusive")


def test_one_of_several_results_is_chosen(folder):
    def both(scale):
        each = [reports.result(ms=10), reports.result(ms=10 * scale, official="resnet50")]
        return reports.report("Pi", *each)

    assert compared(folder, both(1), both(2), "--models", "ResNet-50")[1]["verdict"] == "slower"
    assert "several results" in refusal("before.json", "after.json")
    assert compared(folder, both(1), reports.report("Pi", ms=5))[1]["verdict"] == "faster"


def test_two_backends_of_one_run_are_compared(folder):
    other = reports.result(ms=5, backend={"name": "openvino"})
    reports.save(folder, run=reports.report("Pi", reports.result(), other))
    sides = ("--baseline", "backend=onnxruntime", "--candidate", "backend=openvino:cpu")
    status, text = command("run.json", *sides)
    assert status == 0 and "Faster: P50 -50.0%" in text
    assert command("run.json", *sides[2:]) == (status, text)


def test_a_coarse_clock_in_saved_runs_cannot_show_that_they_are_the_same(folder):
    def timed(tick_us):
        browser = replace(reports.BROWSER, timer_resolution_us=tick_us)
        return reports.report("Pi", spread=0, told={"browser": browser})

    assert compared(folder, timed(5), timed(5))[1]["verdict"] == "same"
    assert compared(folder, timed(5), timed(1000))[1]["verdict"] == "inconclusive"


def test_long_settings_that_differ_only_in_the_middle_are_listed(folder):
    before, after = (
        reports.report("Pi", settings={"plan": f"{'a' * 900}{word}{'z' * 900}"})
        for word in ("ONE", "TWO")
    )
    (only,) = compared(folder, before, after)[1]["differences"]
    assert "ONE" in only["baseline"] and "TWO" in only["candidate"]


def test_a_saved_runs_own_trouble_is_repeated(folder):
    busy = replace(reports.report("Pi", others=3), interrupted="Ctrl-C")
    notes = " ".join(compared(folder, reports.report("Pi"), busy)[1]["notes"])
    assert "after.json: The machine was busy" in notes and "ended early: Ctrl-C" in notes
    assert "before.json" not in notes


def test_a_saved_comparison_is_shown_again_unless_it_was_edited(folder):
    honest = pairs.comparison([pairs.pair(0.05)] * 3)
    reports.save(folder, honest=honest, edited=replace(honest, verdict="same"))
    assert command("honest.json", "--markdown", "pr.md")[0] == 1
    assert (folder / "pr.md").read_text().startswith("### Slower")
    assert "does not verify: verdict" in refusal("edited.json")
    assert "its own threshold" in refusal("honest.json", "--threshold", "9")
    assert "was written by `bench compare`" in refusal("honest.json", "edited.json")


def test_a_report_as_another_editor_saves_it_gives_the_same(folder):
    _, clean = compared(folder, reports.report("Pi"), reports.report("Pi", ms=11))
    text = report_file.to_json(report_file.read(folder / "after.json")).replace("\n", "\r\n")
    (folder / "AFTER.JSON").write_text(text, encoding="utf-16")
    found = json.loads(command("before.json", "AFTER.JSON", "--json")[1])
    assert found["interval_percent"] == clean["interval_percent"]


def test_each_side_has_the_shared_flags_and_then_its_own(folder, monkeypatch):
    sent = []
    monkeypatch.setattr(run, "perform", lambda flags, user, spec: sent.append(spec))
    for side in ("old", "new"):
        models.relu(folder / side / "net.onnx")
    shared = ("--threads", "2", "--option", "spinning=0", "--budget", "2m", "--threshold", "2,5")
    own = ("--candidate", "Threads=1", "--candidate", "option.optimization=off")
    command("old/net.onnx", "new/net.onnx", *shared, *own)
    (spec,) = sent
    assert [(one.name, one.settings.threads, one.settings.options) for one in spec.models] == [
        ("old/net", 2, {"spinning": "0"}),
        ("new/net", 1, {"spinning": "0", "optimization": "off"}),
    ]
    assert (spec.compare.budget_seconds, spec.compare.threshold_percent) == (120, 2.5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a.onnx", "nothing to compare it with"),
        ("a.onnx b.onnx", "no model file b.onnx"),
        ("a.onnx all", "Unknown model 'all'"),
        ("a.onnx run.json", "two reports, or two models"),
        ("run.json", "Name a second report"),
        ("run.json forged.json", "forged.json does not verify"),
        ("run.json run.json", "Both sides are the same result"),
        ("run.json --candidate backend=onnxruntime", "Both sides are the same result"),
        ("run.json run.json --threads 1", "--threads is for measuring"),
        ("run.json run.json --candidate threads=1", "cannot be changed"),
        ("run.json run.json --models vit", "It has mobilenetv2 on onnxruntime:cpu"),
        ("run.json run.json --markdown run.json", "Give --markdown a new file's name"),
        ("a.onnx --candidate thread=1", "Did you mean threads?"),
        ("a.onnx --candidate optimization=off", "option.NAME=VALUE"),
        ("a.onnx --candidate threads", "Write it as KEY=VALUE"),
        ("a.onnx --candidate threads=1 --candidate threads=2", "twice"),
        ("a.onnx --candidate threads=many", "For the candidate: --threads"),
        ("a.onnx --candidate option.gear=1", "has no option 'gear'"),
        ("a.onnx a.onnx --backend onnxruntime,openvino", "each one model on one backend"),
        ("a.onnx a.onnx --batches 1,2", "one batch size"),
        ("a.onnx a.onnx --batch 0", "Give one >= 1"),
        ("a.onnx a.onnx --budget soon", "not a duration"),
        ("a.onnx a.onnx --threshold -1", "not a number"),
        ("a.onnx a.onnx --markdown a.onnx", "one of this run's inputs"),
        ("a.onnx a.onnx --markdown x --report x", "the same file"),
        ("a.onnx a.onnx --markdown x --detach", "stays on the board"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(folder, arguments, words):
    models.relu(folder / "a.onnx")
    reports.save(folder, run=reports.report("Pi"), forged=reports.forged(reports.report("Pi")))
    assert words in refusal(*arguments.split())
