"""What a person reads at the end of a soak."""

import io
import re
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from accelbench.cli.soak_summary import print_soak_summary
from accelbench.soak_evidence import SoakLimits

from support.soak_series import Plant, Scene, report_of, simulate


def evidence(**scene):
    return simulate(0, Scene(**({"duration_s": 600} | scene)))


@pytest.fixture
def summary(capsys):
    def printed(given):
        print_soak_summary(report_of(given), Path("results/soak.json"))
        return capsys.readouterr().out

    return printed


def test_a_healthy_soak_says_so_first_and_its_path_last(summary):
    lines = summary(evidence()).splitlines()
    assert lines[0].startswith("Soak passed: 10") and lines[0].endswith("with no findings.")
    assert lines[-1] == "Report: results/soak.json"
    assert "Findings" not in lines


def test_a_failure_gives_its_cause_its_finding_and_a_remedy(summary):
    given = evidence(plant=Plant(throttle=0.3), limits=SoakLimits(max_slowdown_percent=10))
    out = summary(given)
    assert out.startswith("Soak failed: model0 exceeded max_slowdown_percent.")
    slowdown = report_of(given).soak.models[0].slowdown_percent
    assert f"EXCEEDED  max_slowdown_percent 10: measured {slowdown:.4g}" in out
    assert f"{slowdown:.1f}% slower than the burst" in out
    assert "throttled  at 4 min" in out and "heatsink" in out


def test_what_is_unknown_says_why(summary):
    out = summary(evidence(duration_s=3, rate_hz=30.0, limits=SoakLimits(max_drift_percent=5)))
    assert out.startswith("Soak inconclusive")
    assert "not judged  max_drift_percent 5; too little time under load" in out
    assert "P99 ~" in out and "at 30 Hz" in out


def test_a_soak_that_has_not_begun_has_no_figures(summary):
    out = summary(replace(evidence(stop_at=0), running=True))
    assert out.startswith("Soak unfinished: still running, with 0 s of 10 min")
    assert "not yet under load" in out and "items/s" not in out


def test_only_the_first_gaps_are_listed(summary):
    out = summary(evidence(restarts=12))
    assert out.count("the daemon stopped") == 5
    assert "Gaps: 12, 2.4 min in all" in out and "and 7 more" in out


def test_names_are_not_markup(summary):
    given = evidence(duration_s=3, plant=Plant(wrong=True))
    (strand,) = given.strands
    named = replace(strand, model=replace(strand.model, name="[red]x[/]\x1b[2J"))
    out = summary(replace(given, strands=[named]))
    assert "[red]x[/]?[2J gave wrong outputs" in out and "\x1b" not in out


@pytest.mark.parametrize(("encoding", "fall"), [("utf-8", "█.*▁"), ("ascii", "#.*_")])
def test_it_fits_a_terminal_of_80_columns_in_any_encoding(monkeypatch, encoding, fall):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    stream.isatty = lambda: True
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys, "stdout", stream)
    print_soak_summary(report_of(evidence(plant=Plant(throttle=0.4))), Path("soak.json"))
    stream.seek(0)
    lines = stream.read().splitlines()
    assert max(map(len, lines)) <= 80
    assert any(re.match(f"Over time .*{fall}.* items/s", line) for line in lines)
