"""From flags and configs to backends and interpreters, and what a daemon's client may choose."""

import json
import sys

import numpy as np
import pytest

from accelbench import config, resolve
from accelbench.config import Config, ModelSection, PowerSection
from accelbench.errors import InputError
from accelbench.protocol import JobSpec, ModelSpec

from support import models, toolchains
from support.models import node, tensor, weights
from support.runs import QUICK


@pytest.fixture
def chosen(tmp_path):
    def choose(own=None, for_owner=True, **settings):
        (file := tmp_path / "own.json").write_text(json.dumps(own or {}))
        machine = config.load(file) if own else Config()
        site = resolve.site(machine, PowerSection(), None, tmp_path)
        spec = JobSpec(models=[ModelSpec(name="mobilenetv2", settings=ModelSection(**settings))])
        job = resolve.resolve(spec, machine, site, for_owner=for_owner)
        return [model.backend for model in job.models]

    return choose


def test_each_backend_of_a_list_gets_the_options_that_it_knows(chosen):
    cpu, cuda = chosen(
        backend="ONNXRuntime, onnxruntime:CUDA,onnxruntime:cpu,",
        options={"Spinning": False, "use_tf32": "1", "enable_cuda_graph": "1"},
    )
    assert (cpu.label, cuda.label) == ("onnxruntime:cpu", "onnxruntime:cuda")
    assert cpu.options == {"optimization": "all", "spinning": "0"}
    assert {"spinning": "0", "use_tf32": "1", "enable_cuda_graph": "1"}.items() <= (
        cuda.options.items()
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backend": "openvno"}, "openvino"),
        ({"backend": "onnxruntime:cdua"}, "cuda"),
        ({"backend": ","}, "Name 1 to"),
        ({"options": {"spining": "0"}}, "spinning"),
        ({"backend": "onnxruntime:cuda", "options": {"device_id": "-1"}}, "from 0 to 63"),
        ({"backend": "openvino", "options": {"spinning": "0"}}, "which is onnxruntime's"),
        ({"backend": "browser", "streams": 2}, "one call at a time"),
        ({"streams": 2, "rate_hz": 30.0}, "Drop one"),
        ({"precision": "bf16"}, "cannot run in bf16"),
        ({"python": "/no/such/python"}, "There is no Python at"),
    ],
)
def test_a_bad_choice_is_refused_with_the_remedy(chosen, settings, words):
    with pytest.raises(InputError, match=words):
        chosen(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"python": sys.executable},
        {"python": "python3"},
        {"backend": "onnxruntime:qnn", "options": {"backend_path": "/tmp/mine.so"}},
        {"backend": "onnxruntime:tensorrt", "options": {"trt_engine_cache_path": "/tmp"}},
    ],
)
def test_only_the_owner_can_name_a_path_or_a_command(chosen, settings):
    assert chosen(**settings)
    with pytest.raises(InputError, match="A client"):
        chosen(for_owner=False, **settings)


def test_a_client_picks_among_what_the_daemons_config_names(chosen):
    own = {
        "interpreters": {"vendor": sys.executable},
        "defaults": {"options": {"backend_path": "/opt/libQnnHtp.so"}},
    }
    (qnn,) = chosen(own, for_owner=False, backend="onnxruntime:qnn", python="vendor")
    assert (qnn.python, qnn.options["backend_path"]) == (sys.executable, "/opt/libQnnHtp.so")
    (cpu,) = chosen(own, for_owner=False)
    assert "backend_path" not in cpu.options


def test_two_backends_are_measured_and_shown_side_by_side(bench, relu):
    environment = toolchains.built("onnxruntime-openvino")
    own = {"interpreters": {"onnxruntime:openvino": str(environment)}}
    run = bench.run(relu, "--backend", "onnxruntime,onnxruntime:openvino", config=own)
    ours, other = run.report["results"]
    assert (ours["backend"]["device"], other["backend"]["device"]) == ("cpu", "openvino")
    assert ours["backend"]["version"] != other["backend"]["version"]
    ratio = other["headline"]["qps"]["median"] / ours["headline"]["qps"]["median"]
    (row,) = [line for line in run.stdout.splitlines() if "against the first" in line]
    assert row.split()[-2:] == ["1.00x", f"{ratio:.2f}x"]
    assert "`bench compare` tests a difference" in run.stdout
    for result in (ours, other):
        footprint = result["disclosure"]["footprint"]
        assert footprint["model_mb"] * 2**20 == relu.stat().st_size
        assert min(footprint[key] for key in ("runtime_mb", "load_s", "first_call_ms")) > 0


def test_a_remote_job_runs_in_the_interpreter_that_it_names(bench, daemon, relu):
    daemon.start(config={"interpreters": {"old": str(toolchains.built("onnxruntime-openvino"))}})
    remote = ("--remote", daemon.endpoint)
    assert bench.run(relu, *remote, "--python", "old").result["backend"]["version"] == "1.24.1"
    refusal = bench.refusal("run", "--models", relu, *remote, "--python", sys.executable)
    assert "picks an interpreter by name" in refusal


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit 0", "Check that it is a Python"),
        (f'PYTHONPATH= exec {sys.executable} -S "$@"', "onnxruntime is not installed"),
    ],
)
def test_an_interpreter_that_will_not_do_is_named(bench, relu, tmp_path, script, words):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    run = bench("run", "--models", relu, "--python", python, *QUICK, code=2)
    last = run.stderr.splitlines()[-1]
    assert str(python) in last
    assert words in last


def test_a_daemons_own_options_may_be_for_other_backends_but_not_misspelt(chosen):
    for_others = {"defaults": {"options": {"proxy": "0", "trt_fp16_enable": "1"}}}
    (cpu,) = chosen(for_others, for_owner=False)
    assert set(cpu.options) == {"optimization", "spinning"}
    with pytest.raises(InputError, match="Did you mean optimization"):
        chosen({"defaults": {"options": {"optimisation": "off"}}}, for_owner=False)


@pytest.mark.slow
def test_a_stored_default_is_overridden_or_the_run_is_skipped(bench, tmp_path):
    toolchains.use(bench, "openvino", "browser")
    inputs = [tensor("x", ["batch", 4]), tensor("bias", [4])]
    add, outputs = node("Add", ["x", "bias"], ["y"]), [tensor("y", ["batch", 4])]
    model = models.save(tmp_path / "m.onnx", [add], inputs, outputs, [weights("bias", 4)])
    np.savez(tmp_path / "in.npz", bias=np.arange(4, dtype=np.float32))
    backends = ("--backend", "onnxruntime,openvino,browser", "--no-power")
    run = bench.run(model, *backends, "--inputs", tmp_path / "in.npz", code=1)
    taken, *others = (result["batches"][0] for result in run.report["results"])
    assert taken["check"]["passed"]
    assert ["stored default of bias" in one["reason"]["detail"] for one in others] == [True, True]
