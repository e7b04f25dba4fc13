"""The command that a result's page gives to run it again."""

import pytest

from accelbench.ranking.entries import entries_of
from accelbench.services.dashboard import result_view
from accelbench.zoo import catalogue

from support.reports import own_model, report

VIT = catalogue.variants(catalogue.find("vit"))["published"].sha256
REAL = "5 items given with --inputs, CRC-32 0000abcd"


@pytest.mark.parametrize(
    ("asked", "start", "flags"),
    [
        ({"official": "vit", "weights": "published"}, "vit --weights published", "1,2,4,8,16"),
        ({"model": own_model("vit", VIT, values=REAL)}, "vit --weights published", "--inputs"),
        ({"model": own_model("vit", VIT)}, "vit.onnx", "--shape x=1x3x224"),
        ({"model": own_model("a b", values="1, from the config")}, "'a b.onnx'", "--config"),
    ],
)
def test_it_names_the_file_and_the_inputs_that_ran(asked, start, flags):
    one = report("pi", **asked)
    command = result_view.describe(one, entries_of(one, "a.json")[0])["reproduce"]
    assert command.startswith(f"bench run --models {start} --backend onnxruntime:cpu")
    assert flags in command
