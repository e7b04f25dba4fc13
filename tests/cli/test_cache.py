"""`bench cache` over conversions and environments."""

import json
from pathlib import Path

import pytest

from accelbench.backend_findings import Artifact
from accelbench.backends import conversions
from accelbench.zoo import catalogue

from support import toolchains

OFFICIAL = catalogue.find("mobilenetv2").sha256


@pytest.fixture(autouse=True)
def same_home(bench, monkeypatch):
    monkeypatch.setenv("ACCELBENCH_HOME", bench.env["ACCELBENCH_HOME"])


def source(path, sha256):
    return Artifact(path=str(path), files=[str(path)], sha256=sha256, size_bytes=1)


def converted(given, tool, while_at_work=lambda: None):
    def make(copy, target):
        target.write_bytes(copy.read_bytes() + tool.encode())
        while_at_work()

    return conversions.convert(given, make, suffix=".x", tool=tool, version="1", options={})


def listed(bench, *flags):
    return json.loads(bench("cache", "--json", *flags).stdout)


def test_a_model_takes_every_step_of_its_conversions_with_it(bench, relu):
    last = converted(converted(source(relu, OFFICIAL), "first"), "second")
    own = converted(source(relu, "b" * 64), "[bold]other")
    (conversions.folder() / "partial-killed").mkdir()
    rows = [line.split() for line in bench("cache").stdout.splitlines()]
    for words in ("mobilenetv2 second 1", f"{'b' * 12} [bold]other 1", "left over partial-killed"):
        assert words.split() in [row[:3] for row in rows]

    before = listed(bench, "mobilenetv2")["conversions"]
    assert sorted(one["step"]["tool"] for one in before) == ["first", "second"]
    freed = listed(bench, "--clear", "mobilenetv2")["freed_bytes"]
    assert freed == sum(one["size_bytes"] for one in before) > 2 * relu.stat().st_size
    assert (Path(last.path).exists(), Path(own.path).exists()) == (False, True)

    busy = converted(source(relu, "c" * 64), "busy", lambda: bench("cache", "--clear"))
    assert list(conversions.folder().iterdir()) == [Path(busy.path).parents[1]]


def test_environments_are_listed_and_go_only_when_asked(bench):
    link = toolchains.use(bench, "browser")
    (shown,) = listed(bench, "--clear")["environments"]
    size = sum(file.stat().st_size for file in link.rglob("*") if file.is_file())
    assert (shown["name"], shown["state"], shown["size_bytes"]) == ("browser", "installed", size)
    assert "goes with --clear" in bench.refusal("cache", "--environments")
    after = listed(bench, "--clear", "--environments")
    assert (after["environments"], after["freed_bytes"], link.exists()) == ([], size, False)
