import tempfile
from contextlib import ExitStack

import pytest

from support.simulated_boards import Lab


@pytest.fixture
def lab_of():
    """The sockets get a folder with a short path."""
    with ExitStack() as stack:

        def make(count, job_s=0.02):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(Lab(count, job_s, folder))

        yield make


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELBENCH_HOME", str(tmp_path / "home"))
