import pytest

from accelbench import paths
from accelbench.zoo import cache, catalogue


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(paths.HOME_VARIABLE, str(tmp_path / "home"))


@pytest.fixture(scope="session", params=catalogue.entries(), ids=lambda entry: entry.name)
def entry(request):
    return request.param


@pytest.fixture(scope="session")
def model_file(entry, tmp_path_factory):
    """The official file, built once for all the tests that only read it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(paths.HOME_VARIABLE, str(tmp_path_factory.mktemp(entry.name)))
        cache.ensure(entry)
        path = cache.model_path(entry)
    yield path
    path.unlink()
