import pytest

from accelbench import paths
from accelbench.zoo import catalogue

from support import official


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(paths.HOME_VARIABLE, str(tmp_path / "home"))


@pytest.fixture(scope="session", params=catalogue.entries(), ids=lambda entry: entry.name)
def entry(request):
    return request.param


@pytest.fixture(scope="session", params=official.VARIANTS, ids=lambda entry: entry.label)
def variant(request):
    return request.param


@pytest.fixture(scope="session", params=official.SMALL, ids=lambda entry: entry.name)
def built(request, tmp_path_factory):
    """Built once for all the tests that only read it."""
    with official.build(request.param, tmp_path_factory.mktemp("home")) as model:
        yield model
