import os

import pytest
from hypothesis import settings

from support import models
from support.runs import Bench

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as runner:
        yield runner


@pytest.fixture
def relu(tmp_path):
    return models.relu(tmp_path / "relu.onnx")
