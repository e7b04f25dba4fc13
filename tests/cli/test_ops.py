"""`bench ops`. Paddle Lite's real optimiser is in tests/full/test_ops_lists.py."""

from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnxruntime.tools import convert_onnx_models_to_ort
from onnxruntime.tools.reduced_build_config_parser import parse_config

from accelbench.backends.paddlelite import tailoring
from accelbench.graph.needs import unlock_order
from accelbench.zoo import catalogue

from support import cuts, models
from support.cuts import as_json, invoke, refusal
from support.models import node, save, tensor, weights
from support.own import branch

CONFIG = Path("required.config")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    cuts.work_in(tmp_path, monkeypatch)


def operators(*arguments):
    return {one.pop("name"): one for one in as_json("ops", *arguments)["operators"]}


def required(*arguments, code=0):
    """As ONNX Runtime's build reads the file: operators by domain and opset."""
    invoke("ops", *arguments, "-o", CONFIG, "--force", code=code)
    return parse_config(str(CONFIG))[0]


def convnet(path):
    """The runtime has no kernel for HardSwish, and fuses the rest."""
    nodes = [
        node("Conv", ["x", "w"], ["features"]),
        node("Relu", ["features"], ["active"]),
        node("HardSwish", ["active"], ["soft"]),
        node("Flatten", ["soft"], ["flat"]),
        node("MatMul", ["flat", "v"], ["product"]),
        node("Add", ["product", "b"], ["y"]),
    ]
    ends = [tensor("x", [1, 3, 4, 4])], [tensor("y", [1, 5])]
    return save(
        path, nodes, *ends, [weights("w", 8, 3, 3, 3), weights("v", 32, 5), weights("b", 5)]
    )


def test_types_and_attributes_are_gathered_over_models():
    found = operators(cuts.encoder(Path("a.onnx")), cuts.detector(Path("b.onnx")))
    assert list(found)[:2] == ["MatMul", "Cast"]
    assert found["MatMul"]["nodes"] == 3
    assert found["Cast"] == {
        "opsets": [17],
        "nodes": 2,
        "models": ["a.onnx", "b.onnx"],
        "types": ["int64"],
        "attributes": {"to": ["float32"]},
    }
    assert found["Gather"]["types"] == ["float32, int64"]
    assert found["Transpose"]["attributes"] == {"perm": ["[0,2,1]"]}
    assert found["vendor.plugins.Draw"]["opsets"] == [1]
    assert "float32; perm = [0,2,1]" in invoke("ops", "b.onnx").stdout


def test_branches_and_local_functions_are_opened():
    body = [node("Sin", ["a"], ["b"])]
    function = helper.make_function(
        "local", "Wave", ["a"], ["b"], body, [helper.make_opsetid("", 17)]
    )
    arms = {
        "then_branch": branch([node("Neg", ["waved"], ["t"])]),
        "else_branch": branch([node("Abs", ["waved"], ["e"])]),
    }
    nodes = [node("Wave", ["x"], ["waved"], domain="local"), node("If", ["flag"], ["y"], **arms)]
    inputs = [tensor("x", [1, 4]), tensor("flag", [], TensorProto.BOOL)]
    model = save(Path("m.onnx"), nodes, inputs, [tensor("y", [1, 4])], functions=[function])
    types = {name: one["types"] for name, one in operators(model).items()}
    assert types == {"Abs": ["float32"], "If": ["bool"], "Neg": ["float32"], "Sin": ["float32"]}
    assert required(model, "--format", "onnxruntime") == {"ai.onnx": {17: set(types)}}


def test_files_of_one_name_are_told_apart():
    found = operators(models.relu(Path("a/m.onnx")), cuts.residual(Path("b/m.onnx")))
    assert [Path(one).parent.name for one in found["Relu"]["models"]] == ["a", "b"]


@pytest.mark.slow
def test_the_whole_suite_is_listed_without_being_built():
    found = as_json("ops")
    assert found["models"] == [entry.name for entry in catalogue.entries()]
    for name in found["models"]:
        listed = {one["name"] for one in found["operators"] if name in one["models"]}
        assert listed == set(as_json("inspect", name)["operators"])
    assert not any("?" in types for one in found["operators"] for types in one["types"])
    assert not list(Path().rglob("*.onnx"))
    page = (Path(__file__).parents[2] / "docs" / "probe.md").read_text()
    for step in found["unlock"]:
        cells = (", ".join(step["add"]), ", ".join(step["unlocks"]), str(step["operators"]))
        assert f"| {' | '.join(cells)} |" in page


def test_what_a_chip_has_decides_what_it_lacks():
    have = ("--have", "conv,Add GEMM", "--have", "Flatten,GlobalAveragePool,Clip,Sin")
    assert as_json("ops", "resnet50", "mobilenetv2", *have)["unlock"] == [
        {"add": [], "operators": 6, "unlocks": ["mobilenetv2"]},
        {"add": ["MaxPool", "Relu"], "operators": 8, "unlocks": ["resnet50"]},
    ]


def test_operators_that_unlock_several_models_come_first():
    needs = {"alone": "ab", "one": "cde", "two": "cd", "three": "ce"}
    assert [step.unlocks for step in unlock_order(needs, ())] == [
        ["one", "two", "three"],
        ["alone"],
    ]


letters = st.sets(st.sampled_from("abcdefg"))


@given(st.dictionaries(st.text("xyz", min_size=1, max_size=2), letters), letters)
def test_each_model_is_unlocked_by_the_step_that_completes_it(needs, have):
    had, waiting = set(have), dict(needs)
    for step in unlock_order(needs, have):
        assert had.isdisjoint(step.add)
        had.update(step.add)
        assert step.unlocks == [model for model, own in waiting.items() if own <= had] != []
        assert step.operators == len(had & set().union(*needs.values()))
        waiting = {model: own for model, own in waiting.items() if not own <= had}
    assert not waiting


def test_the_runtimes_parser_reads_each_domain_and_opset():
    old = save(
        Path("é;\n.onnx"), [node("Relu", ["x"], ["y"])], *([tensor(n, [1])] for n in "xy"), opset=11
    )
    assert required(old, cuts.detector(Path("m.onnx")), "--format", "ONNXRuntime") == {
        "ai.onnx": {11: {"Relu"}, 17: {"Cast", "MatMul", "NonMaxSuppression", "Transpose"}},
        "vendor.plugins": {1: {"Draw"}},
    }
    assert invoke("ops", old, "m.onnx", "--format", "onnxruntime").stdout == CONFIG.read_text(
        "ascii"
    )


@pytest.mark.parametrize("level", ["disable", "basic", "extended", "all"])
def test_the_cpu_list_covers_what_the_runtimes_own_tool_asks_for(level, monkeypatch):
    ours = required(model := convnet(Path("m.onnx")), "--format", "onnxruntime:cpu")
    assert "HardSigmoid" in ours["ai.onnx"][17]
    monkeypatch.setenv("ORT_CONVERT_ONNX_MODELS_TO_ORT_OPTIMIZATION_LEVEL", level)
    fixed = convert_onnx_models_to_ort.OptimizationStyle.Fixed
    convert_onnx_models_to_ort.convert_onnx_models_to_ort(
        model, Path("ort"), [fixed], target_platform="amd64"
    )
    theirs = parse_config(str(*Path("ort").glob("*.config")))[0]
    assert ("com.microsoft" in theirs or "com.microsoft.nchwc" in theirs) == (
        level in ("extended", "all")
    )
    for domain, by_version in theirs.items():
        ((opset, listed),) = ours[domain].items()
        for since, names in by_version.items():
            assert names <= listed
            # It names a kernel by its first opset, and the build keeps the one that covers ours.
            if domain == "ai.onnx":
                assert {onnx.defs.get_schema(name, opset).since_version for name in names} == {
                    since
                }


def test_a_model_that_the_runtime_cannot_load_is_left_out():
    both = (models.relu(Path("relu.onnx")), cuts.detector(Path("m.onnx")))
    assert required(*both, "--format", "onnxruntime:cpu", code=1) == {"ai.onnx": {17: {"Relu"}}}
    found = as_json("ops", "m.onnx", "--format", "onnxruntime:cpu", "-o", "none.config", code=1)
    assert "Draw" in found["skipped"]["m.onnx"]
    assert found["files"] == [] and not Path("none.config").exists()


def test_paddle_lites_lists_merge_with_each_kernel_on_its_sources_line():
    first = (["calib_once"], ["calib_once_op.cc", "calib_op.cc"], ["z", "b"], ["a.cc", "y.cc"])
    second = (["relu"], ["relu_op.cc"], ["z", "c"], ["a.cc", "y.cc"])
    merged = tailoring.merged(
        [dict(zip(tailoring.FILES, one, strict=True)) for one in (first, second)]
    )
    assert [merged[name] for name in tailoring.FILES] == [
        ["calib_once", "relu"],
        ["calib_once_op.cc", "calib_op.cc", "relu_op.cc"],
        ["b", "c", "z"],
        ["y.cc", "y.cc", "a.cc"],
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--have", "Rellu"), "Relu"),
        (("--format", "onnxruntim"), "onnxruntime"),
        (("--format", "onnxruntime", "--have", "Relu"), "takes no --have"),
        (("-o", "list.txt"), "--format"),
        (("--format", "paddlelite"), "Give their folder with -o"),
        (("--format", "paddlelite", "-o", "lists"), "bench setup paddlelite"),
        (("--format", "onnxruntime", "-o", "m.onnx", "--force"), "is the source"),
        (("--format", "onnxruntime", "-o", "mine.txt"), "exists already"),
        (("mine.txt",), "not an ONNX model"),
        (("resnet5",), "resnet50"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(flags, words):
    before = models.relu(Path("m.onnx")).read_bytes()
    Path("mine.txt").write_text("mine")
    assert words in refusal("ops", "m.onnx", *flags)
    assert {one.name: one.read_bytes() for one in Path().iterdir()} == {
        "m.onnx": before,
        "mine.txt": b"mine",
    }


def test_an_operator_that_would_break_the_file_is_refused():
    model = models.rowwise(Path("m.onnx"), [node("Relu\nai.onnx;1;Add", ["x"], ["y"])])
    assert "cannot name" in refusal("ops", model, "--format", "onnxruntime")
