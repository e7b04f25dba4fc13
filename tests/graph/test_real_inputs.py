import numpy as np
import pytest

from accelbench import preparation
from accelbench.config import Config, ModelSection
from accelbench.errors import InputError
from accelbench.measure import backend_tasks, scratch

from support import models
from support.evidence import model_requests


def feeds(model, **arrays):
    np.savez(file := model.with_name("inputs.npz"), **arrays)
    (asked,) = model_requests([str(model)], Config(), None, ModelSection(), file)
    runtime = backend_tasks.identify(asked.backend)
    prepared = preparation.prepare(asked, runtime, model.with_name("scratch"), lambda *_: None)
    return list(
        scratch.Scratch(prepared.scratch, prepared.model, prepared.model.fixed_batch or 1).feeds()
    )


def test_items_are_cut_along_the_batch_converted_and_used_in_turn(tmp_path):
    images = np.random.default_rng(1).random((2, 3, 6, 9))
    fed = [feed["image"] for feed in feeds(models.any_size(tmp_path / "m.onnx"), image=images)]
    assert {one.dtype for one in fed} == {np.dtype("float32")}
    np.testing.assert_allclose(np.concatenate(fed), images[[0, 1, 0, 1, 0]], rtol=1e-6)


def test_a_fixed_batch_takes_whole_batches(tmp_path):
    rows = np.arange(8 * 16, dtype="f").reshape(8, 16)
    first, second, *_ = feeds(models.relu(tmp_path / "m.onnx", batch=4), x=rows)
    np.testing.assert_array_equal(np.concatenate([first["x"], second["x"]]), rows)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"X": np.ones((1, 16))}, "Did you mean x"),
        ({"x": np.ones((1, 15))}, "does not fit"),
        ({"x": np.ones(16)}, "does not fit"),
        ({"x": np.ones((0, 16))}, "whole items"),
        ({"x": np.full((1, 16), "a")}, "do not fit its type"),
        ({"x": np.full((1, 16), "a", object)}, r"astype\(str\)"),
        ({}, "does not hold arrays"),
    ],
)
def test_arrays_that_do_not_suit_the_model_are_refused(relu, arrays, words):
    with pytest.raises(InputError, match=words):
        feeds(relu, **arrays)
