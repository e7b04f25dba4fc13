"""The matrix and the predictions, on a backend with planted faults."""

import os
import threading

import numpy as np
import psutil
import pytest

from accelbench.errors import InputError
from accelbench.host import lock
from accelbench.probing import matrix, subject
from accelbench.probing.probe import probe

from support import models
from support.convnet import convnet
from support.models import node, stored, weights
from support.planted import LIMIT

UNARY = ("Abs", "Cos", "Erf", "Exp", "Neg", "Relu", "Sin", "Tanh")


def chain(folder, *operators):
    names = ["x", *(f"t{index}" for index in range(len(operators) - 1)), "y"]
    nodes = [node(one, [names[at]], [names[at + 1]]) for at, one in enumerate(operators)]
    return models.rowwise(folder / f"{'-'.join(operators)}.onnx", nodes)


def read(found):
    """By operator its status and detail, and by model its outlook and the operators behind it."""
    (column,) = found.backends
    operators = {one.number: one.operator for one in found.variants}
    return (
        {operators[one.variant]: (one.status, one.detail) for one in column.variants},
        {
            one.model: (one.outlook, *(operators[number] for number in one.because_of))
            for one in column.models
        },
    )


def not_right(cells):
    return {operator: status for operator, (status, _) in cells.items() if status != "right"}


def test_each_fault_costs_its_own_variant_and_blocks_only_the_models_with_it(requests, tmp_path):
    sizes = [
        node("Shape", ["x"], ["s"]),
        node("Expand", ["one", "s"], ["e"]),
        node("Cos", ["e"], ["c"]),
        node("Add", ["x", "c"], ["y"]),
    ]
    paths = [
        chain(tmp_path, *UNARY),
        chain(tmp_path, "Abs", "Tanh"),
        chain(tmp_path, "Abs", "Sin"),
        chain(tmp_path, "Sin"),
        chain(tmp_path, "Abs", "RandomNormalLike"),
        models.rowwise(tmp_path / "sizes.onnx", sizes, [stored("one", 1, np.float32)]),
        models.rowwise(
            tmp_path / "big.onnx", [node("Abs", ["x"], ["y"])], [weights("w", LIMIT // 4)]
        ),
    ]
    before = psutil.Process().children(recursive=True)
    found = probe(
        requests(*paths, lacks="Cos", crashes="Erf", wrong="Neg", leaves="Sin", unfed="Expand")
    )
    cells, outlooks = read(found)
    assert not_right(cells) == {
        "Cos": "unsupported",
        "Erf": "unsupported",
        "Neg": "wrong",
        "RandomNormalLike": "not_probed",
        "Sin": "cpu",
    }
    assert cells["Cos"][1] == "it has no Cos"
    assert cells["Erf"][1].startswith("crash: its process was killed by SIGSEGV")
    assert outlooks == {
        "-".join(UNARY): ("blocked", "Cos", "Erf", "Neg"),
        "Abs-Tanh": ("ports",),
        "Abs-Sin": ("falls_back", "Sin"),
        "Sin": ("blocked", "Sin"),
        "Abs-RandomNormalLike": ("unknown", "RandomNormalLike"),
        "sizes": ("needs_folding", "Cos"),
        "big": ("too_large",),
    }
    assert psutil.Process().children(recursive=True) == before


@pytest.mark.slow
def test_a_slow_backend_gets_several_at_once_with_the_same_outcomes(
    requests, tmp_path, monkeypatch
):
    runs, run = [], subject.Subject.run
    monkeypatch.setattr(subject.Subject, "run", lambda *given: runs.append(1) or run(*given))
    monkeypatch.setattr(matrix, "SLOW_S", 0)
    path = chain(tmp_path, *UNARY)
    cells, _ = read(probe(requests(path, backend="converting", lacks="Exp", wrong="Tanh")))
    assert not_right(cells) == {"Exp": "unsupported", "Tanh": "wrong"}
    assert len(runs) < len(UNARY)
    assert not list((tmp_path / "home").rglob("conversion.json"))


@pytest.mark.slow
@pytest.mark.parametrize("slow_s", [0, 1000])
def test_a_hang_or_a_crash_costs_one_variant_alone_or_among_others(
    requests, tmp_path, monkeypatch, slow_s
):
    monkeypatch.setattr(matrix, "SLOW_S", slow_s)
    before = psutil.Process().children(recursive=True)
    path = chain(tmp_path, *UNARY)
    cells, _ = read(probe(requests(path, timeout_seconds=5, hangs="Exp", crashes="Sin")))
    assert not_right(cells) == {"Exp": "unsupported", "Sin": "unsupported"}
    assert cells["Exp"][1] == "timeout: it gave no answer in 5 s"
    assert psutil.Process().children(recursive=True) == before


@pytest.mark.slow
def test_a_variant_is_not_blamed_for_what_an_earlier_one_did_to_the_process(requests, tmp_path):
    cells, _ = read(probe(requests(chain(tmp_path, "Abs", "Cos", "Erf"), poisons="Abs")))
    assert not_right(cells) == {}


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "added"), [("fp16", "Cast"), ("int8", "QuantizeLinear")])
def test_a_lower_precision_converts_the_tiny_models(requests, tmp_path, precision, added):
    path = convnet(tmp_path / "net.onnx")
    assert not_right(read(probe(requests(path, precision=precision)))[0]) == {}
    cells, _ = read(probe(requests(path, precision=precision, lacks=added)))
    assert cells["Conv"] == cells["Gemm"] == ("unsupported", f"it has no {added}")


@pytest.mark.slow
def test_it_waits_for_a_measurement(requests, tmp_path):
    held, said = lock.try_lock(), []

    def notice(text):
        said.append(text)
        threading.Timer(0.2, lambda: (said.append("released"), os.close(held))).start()

    probe(requests(chain(tmp_path, "Abs")), notice, lambda *_: said.append("working"))
    assert said[:3] == ["Another run is measuring this machine; waiting.", "released", "working"]


@pytest.mark.parametrize("backend", ["rknn", pytest.param("offline", marks=pytest.mark.slow)])
def test_a_backend_that_loads_no_onnx_is_pointed_to_save(requests, relu, backend):
    with pytest.raises(InputError, match=r"loads no ONNX.*--save FOLDER"):
        probe(requests(relu, backend=backend))


@pytest.mark.slow
def test_a_node_that_passes_only_by_a_whole_models_tolerance_is_doubted(requests, tmp_path):
    path = chain(tmp_path, "Neg", "Sin")
    found = probe(requests(path, precision="fp16", wrong="Sin", factor="1.05"))
    cells, _ = read(found)
    assert cells["Neg"] == ("right", None)
    assert cells["Sin"][0] == "right"
    assert cells["Sin"][1].startswith("doubtful")
    (predicted,) = found.backends[0].models
    (sine,) = (one.number for one in found.variants if one.operator == "Sin")
    assert (predicted.outlook, predicted.because_of) == ("unknown", [sine])
