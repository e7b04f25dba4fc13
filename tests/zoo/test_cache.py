import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import msgspec
import pytest

from accelbench import paths
from accelbench.errors import InputError
from accelbench.zoo import cache, catalogue

MODEL = catalogue.find("mobilenetv2")

# Stops halfway through a build until its standard input closes.
PAUSING_BUILDER = """
import sys
from accelbench.zoo import cache, catalogue

paused = False

def pause_once(doing, share):
    global paused
    if doing == "assembling" and share > 0.5 and not paused:
        paused = True
        print("halfway", flush=True)
        sys.stdin.read()

print("starting", flush=True)
print(cache.ensure(catalogue.find("mobilenetv2"), pause_once))
"""

# The kernel refuses this one's writes after the first megabyte.
LIMITED_BUILDER = """
import resource
from accelbench.errors import InputError
from accelbench.zoo import cache, catalogue

resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
try:
    cache.ensure(catalogue.find("mobilenetv2"))
except InputError as error:
    print(error)
"""


@contextmanager
def builder():
    command = [sys.executable, "-c", PAUSING_BUILDER]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        try:
            assert child.stdout.readline() == "starting\n"
            yield child
        finally:
            child.kill()


def files_with_content():
    return [path for path in paths.cache_dir().rglob("*") if path.is_file() and path.stat().st_size]


def assert_only_the_official_file_is_cached():
    path = cache.model_path(MODEL)
    assert files_with_content() == [path]
    assert hashlib.sha256(path.read_bytes()).hexdigest() == MODEL.sha256


def test_a_model_is_built_once():
    assert not cache.is_cached(MODEL)
    shares = []
    assert cache.ensure(MODEL, lambda _, share: shares.append(share)) == "built"
    assert shares == sorted(shares)
    assert shares[0] < 0.1 < shares[-1] == 1
    assert cache.is_cached(MODEL)
    doings = set()
    assert cache.ensure(MODEL, lambda doing, _: doings.add(doing)) == "cached"
    assert doings == {"checking its hash"}
    assert_only_the_official_file_is_cached()


def test_one_flipped_bit_is_found_though_size_and_time_are_unchanged():
    cache.ensure(MODEL)
    path = cache.model_path(MODEL)
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.is_cached(MODEL)
    assert cache.ensure(MODEL) == "rebuilt"
    assert_only_the_official_file_is_cached()


@pytest.mark.parametrize("size", [0, MODEL.size_bytes - 1, MODEL.size_bytes + 1])
def test_a_file_of_the_wrong_size_is_rebuilt(size):
    cache.ensure(MODEL)
    os.truncate(cache.model_path(MODEL), size)
    assert not cache.is_cached(MODEL)
    assert cache.ensure(MODEL) == "rebuilt"
    assert_only_the_official_file_is_cached()


def test_concurrent_builds_wait_for_the_first():
    with builder() as first:
        assert first.stdout.readline() == "halfway\n"
        with builder() as second, builder() as third:
            assert not cache.model_path(MODEL).exists()
            said = [child.communicate(timeout=60)[0] for child in (first, second, third)]
    assert said == ["built\n", "cached\n", "cached\n"]
    assert_only_the_official_file_is_cached()


def test_killed_builds_leave_no_model_no_lock_and_no_pile():
    for _ in range(3):
        with builder() as child:
            assert child.stdout.readline() == "halfway\n"
        assert not cache.model_path(MODEL).exists()
        assert len(files_with_content()) == 1
    assert cache.ensure(MODEL) == "built"
    assert_only_the_official_file_is_cached()


def test_a_waiting_build_takes_over_from_a_killed_one():
    with builder() as first:
        assert first.stdout.readline() == "halfway\n"
        with builder() as second:
            first.kill()
            assert second.communicate(timeout=60)[0] == "halfway\nbuilt\n"
    assert_only_the_official_file_is_cached()


def test_an_interrupted_build_leaves_nothing():
    def interrupt(_, share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.ensure(MODEL, interrupt)
    assert files_with_content() == []


def test_a_build_that_misses_its_hash_is_not_kept():
    with pytest.raises(InputError, match=r"not the official 0+\. Reinstall"):
        cache.ensure(msgspec.structs.replace(MODEL, sha256="0" * 64))
    assert files_with_content() == []


def test_missing_shipped_files_are_not_blamed_on_the_cache():
    with pytest.raises(InputError, match=r"shipped files of absent .* Reinstall"):
        cache.ensure(msgspec.structs.replace(MODEL, name="absent"))


def test_a_full_disk_is_refused_before_anything_is_written(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    with pytest.raises(InputError, match=r"needs 77 MB .* 1 MB free.*ACCELBENCH_HOME"):
        cache.ensure(MODEL, lambda *_: pytest.fail("began to write"))


def test_a_write_that_fails_midway_is_one_line_and_leaves_nothing():
    said = subprocess.check_output([sys.executable, "-c", LIMITED_BUILDER], text=True, timeout=60)
    [line] = said.splitlines()
    assert line.startswith("Cannot write")
    assert "Free some space" in line
    assert files_with_content() == []


def test_an_unwritable_cache_names_the_variable_that_moves_it():
    paths.cache_dir().touch()  # Unlike a read-only folder, a file in the way stops root too.
    assert not cache.is_cached(MODEL)
    with pytest.raises(InputError, match=r"^Cannot write .*ACCELBENCH_HOME.*$"):
        cache.ensure(MODEL)


def test_a_cached_model_is_served_without_writing():
    cache.ensure(MODEL)
    path = cache.model_path(MODEL)
    written_ns = path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns
    assert cache.ensure(MODEL) == "cached"
    assert (path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns) == written_ns
    assert list(path.parent.iterdir()) == [path]
