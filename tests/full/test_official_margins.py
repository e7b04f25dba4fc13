"""As tests/zoo/test_margins.py, for the larger models that fit in one file."""

import pytest

from accelbench.zoo import catalogue

from support import official

LARGER = [one for one in catalogue.entries() if one not in official.SMALL and not one.data_file]


@pytest.fixture(scope="module", params=LARGER, ids=lambda entry: entry.name)
def built(request, tmp_path_factory):
    with official.build(request.param, tmp_path_factory.mktemp("home")) as model:
        yield model


def test_fp32_passes_with_a_wide_margin(built):
    run = official.backend(built.entry, official.open_session(built.path))
    assert official.tolerance_used(built.entry, run, 3, "fp32") < 0.02


def test_an_fp16_copy_passes(built):
    official.assert_an_fp16_copy_passes(built)


def test_a_static_int8_copy_passes(built, tmp_path):
    assert official.int8_tolerance_used(built, tmp_path, per_channel=False) < 0.75
    if built.entry.name == "vit":
        assert official.int8_tolerance_used(built, tmp_path, per_channel=True) < 0.75


def test_activations_are_far_from_denormal_and_from_fp16_overflow(built):
    official.assert_activations_are_tame(built)
