import math

import pytest
from msgspec.structs import replace

from accelbench.cli.compare_summary import print_comparison, to_markdown
from accelbench.comparing.verify import verify_comparison
from accelbench.measure.histogram import median_ns
from accelbench.report import Deviation

from support import reports
from support.evidence import histogram_of, measurement
from support.pairs import CONTENDER, comparison, pair

FIVE_PERCENT = [pair(math.log(one)) for one in (1.049, 1.05, 1.051)]


def with_windows(baseline, candidate):
    return [pair(0.0, windows=(measurement(**baseline), measurement(**candidate)))] * 3


def test_positive_is_slower_and_fails_the_gate():
    found = comparison(FIVE_PERCENT)
    low, high = found.interval_percent
    assert 4.5 < low < found.change_percent < high < 5.5
    assert found.change_percent == pytest.approx(5, abs=0.01)
    assert found.verdict == "slower" and not found.is_good()
    assert comparison(FIVE_PERCENT, threshold=10).verdict == "same"
    assert comparison([pair(-0.05)] * 3).verdict == "faster"


def test_one_that_was_cut_short_has_no_verdict():
    found = comparison(FIVE_PERCENT, ended=None)
    assert found.verdict == "inconclusive" and "cut short" in found.reason
    lone = comparison(FIVE_PERCENT[:1], ended=None)
    assert lone.interval_percent is None and lone.null_reasons["interval_percent"]


def test_wrong_answers_are_never_faster():
    windows = measurement(), measurement(error=2)
    found = comparison([pair(-1.0, windows=windows), pair(-1.0), pair(-1.0)])
    assert found.verdict == "inconclusive" and not found.is_good()
    assert "candidate's answers are wrong" in found.reason


def test_a_coarse_clock_cannot_show_that_two_are_the_same():
    told = reports.disclosure(browser=replace(reports.BROWSER, timer_resolution_us=100))
    assert comparison([pair(0.0)] * 6).verdict == "same"
    coarse = comparison([pair(0.0)] * 6, candidate=replace(CONTENDER, disclosure=told))
    assert coarse.verdict == "inconclusive"


def test_memory_and_energy_change_as_their_windows_do():
    found = comparison(with_windows({"watts": 4, "mb": 100}, {"watts": 5, "mb": 150}))
    assert found.memory.change_percent == pytest.approx(50)
    assert found.energy.change_percent == pytest.approx(25)
    assert (found.baseline.joules_per_item, found.candidate.memory_mb) == pytest.approx((0.04, 150))


def test_watts_of_different_scopes_are_not_compared():
    found = comparison(with_windows({"watts": 4}, {"watts": 5, "scope": "accelerator"}))
    assert found.energy is None and "different things" in found.null_reasons["energy"]


def test_p99_takes_enough_calls_of_all_the_processes_together():
    few, enough = (comparison([pair(0.0)] * count).baseline for count in (99, 100))
    assert few.p99_ms is None and "there were 297" in few.null_reasons["p99_ms"]
    assert enough.p99_ms == pytest.approx(12, rel=0.001)


def test_a_turns_median_does_not_favour_an_even_number_of_calls():
    for calls in ([900_000, 1_100_000], [900_000, 1_000_000, 1_100_000]):
        assert median_ns(histogram_of(calls)) == pytest.approx(1_000_000, rel=0.001)


def test_p50s_whose_ratio_is_not_the_change_are_explained():
    assert "drift" in to_markdown(comparison(FIVE_PERCENT))  # Their histograms are the same.
    assert "drift" not in to_markdown(comparison([pair(0.0)] * 3))


def test_every_null_has_a_reason():
    found = comparison(FIVE_PERCENT)
    for record in (found, *found.sides):
        nulls = {key for key in record.__struct_fields__ if getattr(record, key) is None}
        assert nulls - {"interrupted", "report"} == {k for k, v in record.null_reasons.items() if v}


def test_an_edited_verdict_or_slice_does_not_verify():
    honest = comparison(FIVE_PERCENT)
    assert verify_comparison(honest, honest.evidence) == []
    (problem,) = verify_comparison(replace(honest, verdict="same"), honest.evidence)
    assert problem.key == "verdict"
    edited = replace(honest.evidence, pairs=[pair(9.0), *FIVE_PERCENT[1:]])
    (problem,) = verify_comparison(honest, edited)
    assert problem.key == "evidence.pairs[0].candidate.slice_p50_ns"


def test_names_stay_text_in_the_terminal_and_in_markdown(capsys):
    name = f"{reports.MARKUP} | @team\x1b[2J\n# x"
    named = replace(CONTENDER, model=reports.own_model(name=name))
    differs = Deviation(output=name, row=0, error=2, allowed=1)
    found = comparison(FIVE_PERCENT, candidate=named, agreement=differs)
    print_comparison(found)
    shown, page = capsys.readouterr().out, to_markdown(found)
    assert "[red]" in shown and "\x1b" not in shown + page
    assert page.startswith("### Slower: P50 +5.00%") and found.outputs_agree is False
    assert not any(markup in page for markup in ("<img", "@team", " | @", "\n# x"))
