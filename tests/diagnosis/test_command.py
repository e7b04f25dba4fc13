"""`bench diagnose` as users run it: locally, on a daemon, and with bad input."""

import json
import signal

import pytest
from click.testing import CliRunner

from accelbench import report_file
from accelbench.cli.diagnose_flags import diagnose
from accelbench.diagnosis.operators import vendor_files
from accelbench.diagnosis.operators.vendor_estimate import Subject, compare
from accelbench.errors import InputError

from support import bottlenecks, diagnoses, models, plugins, reports, vendor_outputs
from support.convnet import convnet

BRIEF = ("--min-seconds", "1.2", "--threads", "1")
SLOW_STEPS = """
import pathlib, time
PAUSE_S = float(pathlib.Path("pause.txt").read_text())
def preprocess(inputs):
    time.sleep(PAUSE_S)
def decode(outputs):
    return outputs["y"].argmax()
"""


def files_under(folder):
    return {one: one.read_bytes() for one in folder.rglob("*") if one.is_file()}


def findings(found):
    return {one["kind"]: one for one in found["findings"]}


def test_a_real_diagnosis_finds_the_users_slow_step_and_only_reads(bench):
    (bench.folder / "steps.py").write_text(SLOW_STEPS)
    (bench.folder / "pause.txt").write_text("0.05")
    bottlenecks.replay_a_board(bench.sysroot, celsius=91, mhz=900, cooling=3)
    board = files_under(bench.sysroot)
    steps = ("--preprocess", "steps.py", "--postprocess", "steps.py:decode")
    model = convnet(bench.folder / "net.onnx")
    run = bench("diagnose", model, *BRIEF, *steps, "--trace", "trace.json", "--json", "--try")
    found = json.loads(run.stdout)

    assert (found["format"], found["check"]["passed"]) == ("accelbench-diagnosis/1", True)
    assert findings(found)["pre_processing"]["class"] == "cpu_io"
    assert "reached state 3" in str(findings(found)["throttling"]["evidence"])
    assert found["experiment"]["finding"] == found["findings"][0]["kind"]
    assert "--try has nothing to run" in run.stderr
    assert found["stages"][0]["p50_ms"] >= 50
    assert all(stage["mean_ms"] > 0 for stage in found["stages"])
    assert "Conv" in {one["operator"] for one in found["operators"]["types"]}
    assert found["conditions"]["shapes"] == {"x": [1, 3, 16, 16]}
    assert found["sources"]["window"]["model_sha256"] == found["model"]["sha256"]
    assert found["resources"]["processes"] is not None
    series = {one["channel"]: one["values"] for one in found["resources"]["series"]}
    assert set(series["temperature:cpu-thermal"]) == {91}
    assert json.loads((bench.folder / "trace.json").read_text())["traceEvents"]
    assert files_under(bench.sysroot) == board
    (saved,) = (bench.folder / "results").iterdir()
    assert (saved.name.endswith("_net_diagnose.json"), saved.read_text()) == (True, run.stdout)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """In this process, for what ends before anything is measured."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCELBENCH_HOME", str(tmp_path / "home"))
    models.relu(tmp_path / "m.onnx")
    (tmp_path / "steps.py").write_text("def preprocess(inputs): pass")

    def invoke(*words):
        return CliRunner().invoke(diagnose, words, catch_exceptions=False, standalone_mode=False)

    return invoke


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("all", "Unknown model"),
        ("m.onnx --batches 1,2", "one batch size"),
        ("m.onnx --min-seconds soon", "--min-seconds"),
        ("m.onnx --backend onnxruntime,openvino --private", "one model on one backend"),
        ("m.onnx --preprocess nope.py", "there is no file nope.py"),
        ("m.onnx --postprocess steps.py --remote tcp://127.0.0.1:1", "runs no client's code"),
        ("m.onnx --preprocess steps.py --report steps.py", "one of this run's inputs"),
        ("m.onnx --trace m.onnx", "one of this run's inputs"),
        ("m.onnx --trace r.json --report r.json", "the same file"),
        ("m.onnx --try --detach", "Drop one"),
        ("m.onnx --trace t.json --detach", "bench result"),
        ("m.onnx --vendor-estimate steps.py", "steps.py"),
        ("run.json", "is not a diagnosis"),
        ("run.json --threads 2", "--threads is for measuring"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(command, tmp_path, words, cause):
    (tmp_path / "run.json").write_text(report_file.to_json(reports.report("board")))
    before = files_under(tmp_path)
    with pytest.raises(InputError, match=cause):
        command(*words.split())
    assert files_under(tmp_path) == before


def test_a_saved_diagnosis_is_shown_again_and_its_text_stays_text(command, tmp_path):
    operators = diagnoses.analysis(types={"[red]Conv\x1b[2J": (3, 0.9)})
    tried = [
        diagnoses.trial("optimization", "off", "all", 0.6, 0.6, 0.6),
        diagnoses.trial("threads", 2, 1, 1.9),
    ]
    found = diagnoses.diagnosis(operators=operators, trials=tried)
    (tmp_path / "saved.json").write_text(report_file.to_json(found))
    shown = command("saved.json")
    assert shown.return_value == 0
    for words in (
        "1. The option optimization=off slows this model (runtime, 40% of the time)",
        "[red]Conv?[2J",
        "Tried --threads 1 in place of 2: +90%, which shows no gain.",
        "To test it: bench diagnose detector.onnx --try",
    ):
        assert words in shown.stdout
    assert json.loads(command("saved.json", "--json").stdout)["findings"][0]["class"] == "runtime"


def test_each_figure_that_the_vendors_files_do_not_give_has_its_own_reason(command, tmp_path):
    (log := tmp_path / "perf.log").write_text(vendor_outputs.printed())
    subject = Subject(batch=1, shapes=[[1, 4]], artifact=None, submit_and_wait_ms=10.0)
    vendor, _ = compare(vendor_files.read_all([log]), subject)
    why = {"estimate_ms": "it is an artifact"}
    operators = diagnoses.analysis(types={}, vendor=vendor, null_reasons=why)
    (tmp_path / "d.json").write_text(report_file.to_json(diagnoses.diagnosis(operators=operators)))
    shown = " ".join(command("d.json").stdout.split())
    for words in (
        "No roofline: it is an artifact.",
        "Estimated not known: no output of hb_mapper",
        "Measured not known: this run did not use the compiled model",
        "Whole call 5.00 ms in perf.log",
        "Not checked the model's hash",
        "Findings none use these",
    ):
        assert words in shown


@pytest.mark.slow
def test_wrong_outputs_end_it_with_no_advice(bench):
    model = models.changed_by_fusion(bench.folder / "wrong.onnx")
    run = bench("diagnose", model, *BRIEF, "--try", "--report", "r.json", code=1)
    assert "Its speed was not looked into: the outputs are wrong" in run.stdout
    assert "watching" not in run.stderr
    found = json.loads((bench.folder / "r.json").read_text())
    assert (found["findings"], found["experiment"], found["check"]["passed"]) == ([], None, False)


@pytest.mark.slow
def test_a_function_that_fails_in_the_window_is_bad_input(bench, relu):
    source = "calls = iter(range(50))\ndef postprocess(outputs):\n    next(calls)"
    (bench.folder / "steps.py").write_text(source)
    run = bench("diagnose", relu, *BRIEF, "--postprocess", "steps.py", code=2)
    assert "steps.py failed at line 3: StopIteration" in run.stderr.splitlines()[-1]


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_measured(bench, relu):
    run = bench.start("diagnose", relu, *BRIEF, "--json")
    run.wait_for("relu: profiling")
    run.process.send_signal(signal.SIGINT)
    found = json.loads(run.finish(130).stdout)
    assert (found["operators"], found["null_reasons"]["operators"]) == (None, found["interrupted"])
    assert found["frame_ms"]["p50"] > 0
    run.assert_nothing_is_left()


@pytest.mark.slow
def test_a_plug_in_that_times_itself_and_has_no_profiler_is_diagnosed(bench, relu):
    plugins.add_to_path(bench, plugins.faulty(bench.folder / "site"))
    run = bench("diagnose", relu, *BRIEF, "--backend", "hasty")
    assert "Not timed apart: input preparation and output readback" in run.stdout
    assert "does not time its operators" in run.stdout


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_daemon_diagnoses_and_tries_but_names_no_process_and_runs_no_function(bench, daemon):
    daemon.start()
    model = bottlenecks.foldable(bench.folder / "folds.onnx")
    flags = ("--option", "optimization=off", "--remote", daemon.endpoint, "--try", "--json")
    run = bench.start("diagnose", model, *BRIEF, *flags).finish(0, 800)
    found = json.loads(run.stdout)
    assert findings(found)["setting"]["class"] == "runtime"
    assert found["resources"]["processes"] is None
    assert "pid" not in str(found["findings"])
    if found["findings"][0]["class"] == "runtime":  # Unless this machine is overrun.
        assert found["experiment"]["outcome"]["held"] is True
    assert str(daemon.state) not in run.stdout.replace(daemon.endpoint, "")

    (witness := bench.folder / "witness.py").write_text("open(__file__ + '.ran', 'w')")
    asked = {"preprocess": {"path": str(witness), "name": "preprocess"}}
    job = {"models": [{"name": "mobilenetv2"}], "diagnose": asked}
    refusal = daemon.ask("Submit", key="k", job=job)
    assert (refusal["type"], refusal["code"]) == ("Refused", "bad_job")
    assert "runs no client's pre- or post-processing" in refusal["message"]
    assert not witness.with_suffix(".py.ran").exists()
