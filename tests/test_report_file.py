import json

import pytest
from msgspec.structs import replace

from accelbench import report_file
from accelbench.identity import read_clock
from accelbench.measure.conclude import conclude
from accelbench.report import FORMAT, RULES, Device, Report

from support.evidence import official_draft


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Report(
        format=FORMAT,
        rules=RULES,
        device=Device(name="../Pi 5 [\n1,\n2]"),
        versions={},
        command=[],
        clock=read_clock(),
        results=[conclude(official_draft())],
    )


def save(path, report):
    return report_file.Destination(path, 1, []).save(report, report_file.to_json(report))


def test_a_default_name_is_safe_and_never_overwrites(report, tmp_path):
    (result,) = report.results
    other = replace(result, model=replace(result.model, name="other"))
    two_backends, several = (replace(report, results=[result, one]) for one in (result, other))
    saved = [str(save(None, one)) for one in (report, two_backends, several)]
    stem = "results/Pi-5-1-2"
    assert saved == [f"{stem}_mobilenetv2.json", f"{stem}_mobilenetv2-2.json", f"{stem}_multi.json"]
    assert len(list((tmp_path / "results").iterdir())) == 3


def test_a_report_comes_back_whole_from_new_folders(report, tmp_path):
    path = save(tmp_path / "a/b/report.json", report)
    assert report_file.read(path) == report
    assert json.loads(path.read_text())["device"]["name"] == report.device.name


def test_a_link_is_written_through(report, tmp_path):
    (tmp_path / "latest.json").symlink_to(tmp_path / "real.json")
    save(tmp_path / "latest.json", report)
    assert (tmp_path / "latest.json").is_symlink()
    assert report_file.read(tmp_path / "real.json") == report
