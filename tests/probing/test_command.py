"""`bench probe` as a user runs it."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from accelbench.backends import ort
from accelbench.cli import probe_output
from accelbench.cli.probe import probe
from accelbench.errors import InputError
from accelbench.probing.results import Column, Listed, Matrix, Prediction, Tried

from support import models, planted, plugins
from support.convnet import convnet
from support.models import node

PLANTED = ("--backend", "planted", "--option")


@pytest.fixture
def net(bench, tmp_path):
    plugins.add_to_path(bench, planted.install(tmp_path / "site"))
    return convnet(tmp_path / "net.onnx")


@pytest.mark.slow
def test_the_matrix_names_what_blocks_a_model_and_the_remedy(bench, net):
    run = bench("probe", net, *PLANTED, "lacks=Flatten", code=1)
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert "Conv 1 variant right" in lines
    assert "Flatten #4 float32[n,n,n,n] unsupported" in lines
    assert "net blocked by Flatten #4" in lines
    assert lines[-1].endswith(f"bench prune {net} --avoid Flatten -o pruned.onnx")


def test_prune_is_suggested_only_for_what_it_can_rewrite(capsys):
    variants = [
        Listed(number=number, operator=operator, opset=17, form="", models=[])
        for number, operator in enumerate(("Resize", "Gemm"), 1)
    ]
    column = Column(
        backend="chip:npu",
        version="1",
        notes=[],
        variants=[Tried(variant=number, status="unsupported") for number in (1, 2)],
        models=[
            Prediction(model="a", outlook="blocked", because_of=[1, 2]),
            Prediction(model="b", outlook="blocked", because_of=[2]),
        ],
    )
    probe_output.matrix(Matrix(variants=variants, backends=[column]), {"a": "a", "b": "my b.onnx"})
    *_, rewrite, bisect = capsys.readouterr().out.splitlines()
    assert rewrite.endswith("bench prune 'my b.onnx' --avoid Gemm -o pruned.onnx")
    assert bisect.endswith("probe a with --bisect")


@pytest.mark.slow
def test_what_bisect_writes_fails_in_a_run_as_the_whole_model_does(bench, net):
    flags = (*PLANTED, "wrong=GlobalAveragePool")
    run = bench("probe", net, "--bisect", *flags, code=1)
    assert "GlobalAveragePool that makes pooled, 6 of 8" in run.stdout
    small = (bench.folder / "net.fault.onnx", "--inputs", "net.fault.inputs.npz")
    assert bench.run(*small, *flags, code=1).outcomes() == ["wrong_output"]
    assert bench.run(*small).outcomes() == ["ok"]
    assert "--force" in bench.refusal("probe", net, "--bisect", *flags)


@pytest.mark.slow
def test_several_backends_share_one_matrix(bench, net):
    found = json.loads(bench("probe", net, "--backend", "onnxruntime,planted", "--json").stdout)
    assert [one["backend"] for one in found["backends"]] == ["onnxruntime:cpu", "planted:npu"]
    for column in found["backends"]:
        assert [one["status"] for one in column["variants"]] == ["right"] * len(found["variants"])
        assert column["models"] == [{"model": "net", "outlook": "ports", "because_of": []}]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(bench, net, ending):
    run = bench.start("probe", net, *PLANTED, "hangs=Add")
    run.wait_for("planted:npu")
    folder = Path(run.find("probing.worker").cmdline()[-1]).parent
    run.process.send_signal(ending)
    run.finish(-signal.SIGKILL if ending == signal.SIGKILL else 130)
    run.assert_nothing_is_left()
    assert ending == signal.SIGKILL or not folder.exists()


def test_saved_models_give_their_saved_outputs(tmp_path):
    nodes = [node("Erf", ["x"], ["e"]), node("RandomNormalLike", ["e"], ["y"])]
    path, folder = models.rowwise(tmp_path / "net.onnx", nodes), tmp_path / "new" / "tiny"
    done = CliRunner().invoke(probe, [str(path), "--save", str(folder)], catch_exceptions=False)
    assert "No model of RandomNormalLike #2" in done.stdout
    made, unmade = json.loads((folder / "index.json").read_text())
    assert (unmade["files"], made["reason"]) == ([], None)
    assert {one.name for one in folder.iterdir()} == {"index.json", *made["files"]}
    model, inputs, outputs = (folder / name for name in made["files"])
    computed = ort.load_reference(model, 1)(dict(np.load(inputs)))
    np.testing.assert_array_equal(computed["y0"], np.load(outputs)["y0"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["resnet"], "Did you mean resnet50?"),
        (["--backend", "openvin"], "Did you mean openvino?"),
        (["--bisect"], "one model and one backend"),
        (["vit", "-o", "x.onnx"], "-o goes with --bisect"),
        (["--save", "x", "--backend", "openvino"], "Drop --backend"),
        (["--save", str(Path(__file__).parent)], "exists already"),
        (["--save", f"{sys.executable}/x"], "Give --save another folder"),
        (["--precision", "fp7"], "--precision"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(arguments, words):
    with pytest.raises(InputError) as refusal:
        CliRunner().invoke(probe, arguments, catch_exceptions=False)
    assert words in str(refusal.value)


def test_save_takes_a_config_that_names_a_runner(tmp_path):
    path = models.rowwise(tmp_path / "net.onnx", [node("Erf", ["x"], ["y"])])
    (config := tmp_path / "chip.toml").write_text(
        '[defaults]\nbackend = "runner"\noptions.command = "./runner"\nprecision = "bf16"\n'
    )
    words = [path, "--config", config, "--save", tmp_path / "tiny"]
    CliRunner().invoke(probe, list(map(str, words)), catch_exceptions=False)
    assert (tmp_path / "tiny" / "001-Erf.onnx").is_file()


def test_kernels_that_only_the_weights_state_are_variants_of_their_own(tmp_path):
    nodes = [node("Conv", ["x", "a"], ["t"]), node("Conv", ["t", "b"], ["y"])]
    kernels = [models.weights("a", 2, 2, 1, 1), models.weights("b", 2, 2, 7, 7)]
    ends = [models.tensor("x", [1, 2, 9, 9])], [models.tensor("y", [1, 2, 3, 3])]
    path = models.save(tmp_path / "net.onnx", nodes, *ends, kernels)
    words = [str(path), "--save", str(tmp_path / "tiny"), "--json"]
    saved = json.loads(CliRunner().invoke(probe, words, catch_exceptions=False).stdout)
    assert [one["form"].rpartition("=")[2] for one in saved] == ["1,1", "7,7"]
