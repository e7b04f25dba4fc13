"""A real model's stages, the user's functions and the scheduler's counts, in this process."""

import gc
import os
import sys
import textwrap

import numpy as np
import pytest

from accelbench.backends.registry import open_backend
from accelbench.diagnosis import observe, usage
from accelbench.diagnosis.frames import Frames
from accelbench.diagnosis.functions import UsersFunction
from accelbench.diagnosis_evidence import DiagnosePlan, Function
from accelbench.errors import InputError
from accelbench.measure.loaded import Loaded
from accelbench.measure.loop import Warmth

from support import bottlenecks, faulty, models, operators
from support.runs import wait_until

GIVEN = {"x": np.ones((1, 16), np.float32)}
STEPS = """
import numpy as np
seen = []
def before(inputs):
    inputs["x"] += 1
    seen.append(float(inputs["x"].sum()))
    return np.full((1, 16), 7, np.float32)
def after(outputs):
    seen.append(outputs["y"].max())
    outputs["y"][:] = 0
"""


def function(tmp_path, source, name="step", file="steps.py"):
    if source is not None:
        (tmp_path / file).write_text(textwrap.dedent(source))
    return Function(path=str(tmp_path / file), name=name)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relu")
    return operators.prepared(models.relu(folder / "relu.onnx"), folder / "scratch")


def watched(backend, prepared, before=None, after=None, least_frames=1):
    loaded = Loaded(backend, prepared, 1, print)
    frames = Frames(loaded, before, after)
    plan = DiagnosePlan(
        seconds=0.02, batch=1, preprocess=before, postprocess=after, vendor=[], name_processes=False
    )
    try:
        return frames, observe.observe(loaded, frames, Warmth(1, True, 1e4), plan, least_frames)
    finally:
        gc.unfreeze()


def self_timed(prepared):
    return faulty.looping()(prepared.runtime.backend)


def in_place(prepared):
    return open_backend(prepared.runtime.backend)


@pytest.mark.parametrize(("backend", "told_apart"), [(in_place, 5), (self_timed, 3)])
def test_every_stage_runs_once_a_frame_and_the_stages_add_up(
    tmp_path, prepared, backend, told_apart
):
    before, after = function(tmp_path, STEPS, "before"), function(tmp_path, None, "after")
    frames, seen = watched(backend(prepared), prepared, before, after, least_frames=50)
    count = sum(one.frames for one in seen.slices)
    assert count >= 50
    assert (len(seen.stages), len(seen.untimed)) == (told_apart, 5 - told_apart)
    assert {sum(one.histogram.counts) for one in seen.stages.values()} == {count}
    assert sum(one.histogram.total_ns for one in seen.stages.values()) == seen.frames.total_ns
    assert [name for name, one in seen.stages.items() if one.in_call] == ["submit_and_wait"]
    assert (seen.input_bytes, seen.output_bytes, seen.processes) == (64, 64, None)
    # Neither saw its own earlier writes, and the model was given what the first one returned.
    log = frames.functions["pre_processing"]._call.__globals__["seen"]
    assert (len(log), len(set(log[1::2])), set(log[2::2])) == (2 * count + 1, 1, {7})


def test_a_backend_that_times_itself_has_one_stage_and_says_why(prepared):
    _, seen = watched(self_timed(prepared), prepared)
    assert list(seen.stages) == ["submit_and_wait"]
    assert "times its own loop" in seen.untimed["output_readback"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def stop(inputs): pass", "has no function step. Did you mean stop?"),
        ("step = 3", "has no function step. Define it there."),
        ("def step(:", "could not be loaded: SyntaxError"),
        ("\nimport no_such_module", "could not be loaded at line 2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "could not be loaded at line 1: SystemExit: 3"),
        ("def step(inputs):\n    1 / 0", "failed at line 2: ZeroDivisionError"),
        ("async def step(inputs): pass", "is async or a generator"),
        ("def step(inputs): yield", "is async or a generator"),
        ("def step(): pass", "failed: TypeError"),
        ("def step(inputs): return {'X': inputs['x']}", "no input of the model. Did you mean x?"),
        ("def step(inputs): return inputs['x'].astype(float)", "float64 [1, 16] for x"),
        ("def step(inputs): return inputs['x'][0]", "takes an array of float32 [1, 16]"),
        ("def step(inputs): return [1]", "returned list for x"),
    ],
)
def test_a_faulty_function_is_one_line_that_names_the_cause(tmp_path, source, words):
    with pytest.raises(InputError) as refusal:
        UsersFunction(function(tmp_path, source), "--preprocess", GIVEN).as_feed()
    (line,) = str(refusal.value).splitlines()
    assert line.startswith("--preprocess")
    assert words in line


def test_a_function_may_import_its_neighbours_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    (tmp_path / "my_scale.py").write_text("FACTOR = 3")
    source = "\ufeffimport my_scale\r\ndef step(inputs):\r\n    inputs['x'] *= my_scale.FACTOR\r\n"
    (tmp_path / "steps.py").write_bytes(source.encode())
    feed = UsersFunction(function(tmp_path, None), "--preprocess", GIVEN).as_feed()
    assert (feed["x"].max(), GIVEN["x"].max()) == (3, 1)
    assert {one.name for one in tmp_path.iterdir()} == {"my_scale.py", "steps.py"}


def test_counts_become_cores():
    before = usage.Counts(0, 0, {"1": 5, "2": 7}, 0, 0, 0, 0)
    after = usage.Counts(1000, 1200, {"1": 305, "3": 200}, 2000, 100, 400, 0)
    seen = after.since(before)
    assert (seen.own_cores, seen.waited_cores) == (1.2, 0.5)
    assert (seen.other_cores, seen.stolen_cores, seen.over_quota_percent) == (0.7, 0.1, 25)
    unread = usage.Counts(1000, 1200, {}, None, 0, None, 0).since(before)
    assert (unread.waited_cores, unread.other_cores, unread.over_quota_percent) == (None,) * 3


def test_a_busy_process_is_named_without_its_arguments_and_this_one_is_not():
    counters = usage.Counters()
    before = counters.others_seconds()
    with bottlenecks.hogs("while True: pass", 1) as (hog,):

        def counted():
            own = {key: s for key, s in counters.others_seconds().items() if key[0] == hog.pid}
            return usage.busiest(before, own, 1.0)

        (named,) = wait_until(counted, "the hog to use some time")
    assert named.name.startswith("python")
    assert "while" not in named.name
    assert os.getpid() not in {pid for pid, _ in before}
