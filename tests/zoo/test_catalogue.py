import subprocess
import sys
from pathlib import Path

import pytest

from accelbench.zoo import catalogue

from support import official

# The published parameters, those of them that the file lacks, and GMACs at batch 1.
SIZES = {
    # Folding leaves one of a BatchNorm channel's two parameters.
    "resnet50": (25_557_032, 26_560, 4.089),
    "mobilenetv2": (3_504_872, 17_056, 0.301),
    "vit": (86_567_656, 0, 17.564),
    # Its frozen BatchNorms count as no parameters, and each channel folds into a bias.
    # No count of its MACs is published.
    "table-transformer": (28_799_431, -4_800, 29.98),
    "distilbert": (66_362_880, 0, 5.59),
    "gte": (33_360_000, 147_840, 2.87),  # The pooler is unused.
    "segformer": (3_752_694, 256, 8.39),
    "depth-anything": (24_785_089, 74_240, 57.6),  # A mask token and two convolutions are unused.
    "bert": (109_482_240, 590_592, 11.17),
    # The last two of the image encoder's layers are unused, and they are 7.59 of 49.4 GMACs.
    "clipseg": (150_747_746, 14_570_497, 49.4 - 7.59),
    "clip": (151_277_313, 1, 7.39),
    "qwen3-0.6b": (596_049_920, 0, 58.4),
    "gemma3-1b-it": (999_885_952, 0, 90.5),
    "qwen2.5-vl-decoder": (3_085_938_688, 0, 357.9),
    "whisper": (37_760_640, 0, 21.3),
}


@pytest.mark.parametrize("name", ["mobilenetv2", "MobileNetV2", "mobilenet_v2", "Mobile-Net.v2"])
def test_a_name_is_found_however_it_is_spelt(name):
    assert catalogue.find(name).name == "mobilenetv2"


@pytest.mark.parametrize("name", ["", "resnet", "resnet500", "resnet50.onnx", "./resnet50"])
def test_other_names_and_paths_are_not_found(name):
    assert catalogue.find(name) is None


def test_every_model_has_reference_values_that_a_score_can_divide_by(entry):
    assert min(entry.reference.qps, entry.reference.p50_ms, entry.reference.memory_mb) > 0
    assert entry.reference_description


def test_sizes_are_the_published_ones(entry):
    published, not_in_the_file, gmacs = SIZES[entry.name]
    assert entry.parameters == published - not_in_the_file
    assert entry.macs / 1e9 == pytest.approx(gmacs, rel=0.002)


def test_all_and_a_tier_name_groups_of_models():
    assert [entry.name for entry in catalogue.group("ALL")] == list(SIZES)
    assert [entry.name for entry in catalogue.group("slow")] == ["clipseg", "clip"]
    assert [entry.name for entry in catalogue.group("ultra-fast")] == ["resnet50", "mobilenetv2"]
    assert [len(catalogue.group(name)) for name in ("Fast", "Mid", "very_slow")] == [4, 3, 4]
    assert catalogue.group("resnet50") == []


def test_five_models_have_published_weights_each_with_a_hash_of_its_own():
    names = [variant.name for variant in official.VARIANTS if variant.weights == "published"]
    assert names == ["resnet50", "vit", "distilbert", "bert", "whisper"]
    assert len({variant.sha256 for variant in official.VARIANTS}) == 20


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
