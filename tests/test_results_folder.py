"""A folder of strangers' files."""

import json
import os

import pytest
from msgspec.structs import replace

from accelbench import report_file, results_folder
from accelbench.comparing import saved

from support.diagnoses import WRONG, diagnosis
from support.reports import report, result, save

GOOD = report("Pi é", watts=5)
TEXT = report_file.to_json(GOOD)


def read(folder):
    return results_folder.combine(map(results_folder.read, results_folder.find(folder)))


def changed(**fields):
    return json.dumps(json.loads(TEXT) | fields)


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2**36)


BAD = {
    "cut short": (lambda: TEXT[: TEXT.index('"results"')], "cut short"),
    "empty": (lambda: "", "is empty"),
    "not a report": (lambda: '{"name": "left-pad"}', "not an accelbench report"),
    "later format": (lambda: changed(format="accelbench-report/2"), "Upgrade accelbench"),
    "later rules": (lambda: changed(rules=2), "Upgrade accelbench"),
    "wrong type": (lambda: changed(device={"name": 5}), "damaged at device.name"),
    "no results": (lambda: changed(results=[]), "has no results"),
    "deep": (lambda: "[" * 100_000, "nests too deeply"),
    "many values": (lambda: "[" + "[]," * 1_000_000 + "0]", "over 2,000,000 values"),
    "many results": (
        lambda: report_file.to_json(replace(GOOD, results=GOOD.results * 65)),
        "over 64 results",
    ),
    "half a character": (lambda: changed(device={"name": "\ud800"}), "unedited copy"),
}


def test_each_backend_may_bring_its_own_64_results(tmp_path):
    other = result(skip_from=1, device="cuda")
    save(tmp_path, both=replace(GOOD, results=[*GOOD.results, *[other] * 64]))
    assert [entry.standing for entry in read(tmp_path).entries] == ["ranked", "failed"]


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_listed_with_its_reason_while_the_rest_show(tmp_path, kind):
    make, words = BAD[kind]
    (save(tmp_path, good=GOOD) / "bad.json").write_text(make())
    found = read(tmp_path)
    assert [entry.file for entry in found.entries] == ["good.json"]
    (unused,) = found.unused
    assert unused.file == "bad.json" and words in unused.reason
    assert str(tmp_path) not in unused.reason


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("huge.json", sparse, "over 64 MB"),
        ("pipe.json", os.mkfifo, "not a plain file"),
        ("photo.json", lambda path: path.write_bytes(b"\x89PNG\xff\xfe"), "not UTF-8"),
        ("report.txt", lambda path: path.write_text(TEXT), "end its name with .json"),
        ("gone.json", lambda path: path.symlink_to("nowhere"), "No such file"),
        ("loop", lambda path: path.symlink_to("."), "linked or closed folder"),
        ("out.json", lambda path: path.symlink_to("../secret.json"), "leads out"),
        ("out", lambda path: path.symlink_to(".."), "leads out"),
    ],
)
def test_what_is_no_report_file_is_listed_too(tmp_path, name, make, words):
    save(tmp_path, secret=GOOD)
    make(save(tmp_path / "results") / name)
    found = read(tmp_path / "results")
    (unused,) = found.unused
    assert (found.entries, unused.file) == ([], name)
    assert words in unused.reason


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        json.dumps(json.loads(TEXT), sort_keys=True, indent="\t").encode(),
    ],
    ids=["bom", "notepad", "utf-16-be", "sorted"],
)
def test_a_report_that_an_editor_saved_again_is_the_same_result(tmp_path, data):
    (tmp_path / "a.json").write_bytes(data)
    assert read(tmp_path) == read(save(tmp_path / "plain", a=GOOD))


def test_a_copy_counts_once_and_hidden_files_not_at_all(tmp_path):
    save(tmp_path, **{"a": GOOD, "a (1)": GOOD, ".partial": report("b")})
    save(tmp_path / ".git", c=report("c"))
    save(tmp_path / "lab", d=report("d"))
    found = read(tmp_path)
    assert [entry.file for entry in found.entries] == ["a.json", "lab/d.json"]
    assert [one.reason for one in found.unused] == [
        "a (1).json is a copy of a.json, and counts once."
    ]


def test_a_comparison_is_passed_over_and_a_diagnosis_is_listed_once(tmp_path):
    run = saved.Run("good.json", GOOD, GOOD.results[0])
    wrong = diagnosis(check=WRONG, observation=None, operators=None)
    studies = {"compared": saved.compare(GOOD, run, run, 1.0, None), "why": wrong, "why (1)": wrong}
    found = read(save(tmp_path, good=GOOD, **studies))
    (listed,) = found.diagnoses
    assert (listed.file, listed.frame_ms, len(found.entries)) == ("why.json", None, 1)
    assert "outputs are wrong" in listed.summary
    assert [one.file for one in found.unused] == ["why (1).json"]
