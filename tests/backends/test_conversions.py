import os
from pathlib import Path

import pytest

from accelbench.backend_findings import Artifact
from accelbench.backends import conversions
from accelbench.zoo.digests import files_hash


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELBENCH_HOME", str(tmp_path / "home"))
    (file := tmp_path / "model.onnx").write_text("weights")
    return Artifact(path=str(file), files=[str(file)], sha256=files_hash([file]), size_bytes=7)


def shout(copy, target):
    target.write_text(copy.read_text().upper())
    copy.write_text("spoilt")


def convert(source, make=shout, version="1", **options):
    return conversions.convert(
        source, make, suffix=".loud", tool="shout", version=version, options=options
    )


def test_a_conversion_works_on_a_copy_and_records_both_hashes(source):
    made = convert(source, level="3")
    assert (Path(made.path).read_text(), Path(source.path).read_text()) == ("WEIGHTS", "weights")
    (step,) = made.steps
    assert (step.source_sha256, step.sha256) == (source.sha256, files_hash([Path(made.path)]))
    assert step.options == {"level": "3"}
    assert [one.source_sha256 for one in convert(made).steps] == [source.sha256, made.sha256]


def test_only_the_same_model_version_and_options_come_from_the_cache(source):
    def is_cached(model=source, **changes):
        return convert(model, **changes).steps[-1].cached

    assert [is_cached(), is_cached()] == [False, True]
    assert not is_cached(version="2")
    assert not is_cached(level="3")
    assert not is_cached(convert(source))


def test_a_damaged_entry_is_made_again(source):
    Path(convert(source).path).write_text("WEIGH")
    again = convert(source)
    assert (Path(again.path).read_text(), again.steps[0].cached) == ("WEIGHTS", False)


def test_a_failure_leaves_nothing_and_a_killed_ones_remains_are_swept(source):
    def fail(copy, target):
        target.write_text("half")
        raise RuntimeError

    (conversions.folder() / "partial-killed").mkdir(parents=True)
    with pytest.raises(RuntimeError):
        convert(source, fail)
    assert list(conversions.folder().iterdir()) == []


def test_a_full_cache_drops_what_has_long_been_unused(source, monkeypatch):
    monkeypatch.setattr(conversions, "LIMIT_BYTES", 1)
    stale, recent = (Path(convert(source, version=one).path) for one in "12")
    os.utime(stale.parent.parent, (0, 0))
    newest = Path(convert(source, version="3").path)
    assert [one.exists() for one in (stale, recent, newest)] == [False, True, True]
