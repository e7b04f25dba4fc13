import subprocess
import sys
from pathlib import Path

import pytest

from accelbench.zoo import catalogue


@pytest.mark.parametrize("name", ["mobilenetv2", "MobileNetV2", "mobilenet_v2", "Mobile-Net.v2"])
def test_a_name_is_found_however_it_is_spelt(name):
    assert catalogue.find(name).name == "mobilenetv2"


@pytest.mark.parametrize("name", ["", "resnet", "resnet500", "resnet50.onnx", "./resnet50"])
def test_other_names_and_paths_are_not_found(name):
    assert catalogue.find(name) is None


def test_every_model_has_reference_values_that_a_score_can_divide_by(entry):
    assert min(entry.reference.qps, entry.reference.p50_ms, entry.reference.memory_mb) > 0
    assert catalogue.reference_description()


@pytest.mark.parametrize(
    ("name", "published", "normalised_channels", "constants", "gmacs"),
    [("resnet50", 25_557_032, 26_560, 0, 4.089), ("mobilenetv2", 3_504_872, 17_056, 2, 0.301)],
)
def test_sizes_are_the_published_ones(name, published, normalised_channels, constants, gmacs):
    entry = catalogue.find(name)
    # Folding leaves one of a BatchNorm channel's two parameters.
    assert entry.parameters == published - normalised_channels + constants
    assert round(entry.macs / 1e9, 3) == gmacs


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [("is_cached", {"numpy"}), ("ensure", {"onnx", "onnxruntime", "torch", "google.protobuf"})],
)
def test_listing_needs_no_numpy_and_building_no_onnx(call, unwanted):
    script = (
        "import sys; from accelbench.zoo import cache, catalogue;"
        f"cache.{call}(catalogue.find('mobilenetv2')); print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert not unwanted & set(imported.split())


def test_the_manual_gives_the_reference_values_in_force(entry):
    values = entry.reference
    row = (values.qps, values.p50_ms, values.memory_mb, values.qps_per_w, values.tail_gap_ms)
    manual = (Path(__file__).parents[2] / "docs/method.md").read_text()
    assert f"| {entry.name} | {' | '.join(f'{value:g}' for value in row)} |" in manual
