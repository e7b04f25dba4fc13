import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from accelbench.measure import score
from accelbench.measure.conclude import conclude
from accelbench.report import Figures, Measurement, Reason, Reference

from support.evidence import measurement, official_draft

REFERENCE = Figures(qps=100, p50_ms=10, qps_per_w=20, memory_mb=200, tail_gap_ms=2)
DEVICE = Figures(qps=400, p50_ms=5, qps_per_w=10, memory_mb=100, tail_gap_ms=2.5)
positive = st.floats(0.01, 1e4)
figures = st.builds(Figures, **dict.fromkeys(Figures.__struct_fields__, positive))


def test_the_score_worked_by_hand():
    found = score.score(DEVICE, REFERENCE)
    assert found.performance == pytest.approx(324.90, abs=0.01)
    assert (found.efficiency, found.resource, found.stability) == pytest.approx((50, 200, 80))
    assert found.total == pytest.approx(324.90**0.4 * 50**0.3 * 200**0.15 * 80**0.15, rel=1e-4)


def test_without_power_the_weights_change():
    found = score.score(replace(DEVICE, qps_per_w=None), REFERENCE)
    assert found.efficiency is None and found.null_reasons["efficiency"]
    assert found.total == pytest.approx(324.90**0.57 * 200**0.22 * 80**0.21, rel=1e-4)


@given(figures, figures, figures)
def test_the_ratio_of_two_devices_does_not_depend_on_the_reference(one, other, reference):
    ratio = score.score(one, reference).total / score.score(other, reference).total
    assert ratio == pytest.approx(score.score(one, other).total / 100)


def test_the_operating_point_weighs_latency_and_ignores_wrong_answers():
    # 100, 167 and 182 items a second: batch 4 has the most, but not enough for its latency.
    batches = [measurement(1, ms=10), measurement(2, ms=12), measurement(4, ms=22)]
    assert score.operating_point([*batches, measurement(8, ms=1, error=5.0)]).batch == 2


def test_the_score_comes_from_the_repeats_and_not_from_a_lucky_sweep():
    result = conclude(official_draft([measurement(ms=ms) for ms in (20, 21, 22, 23, 90)]))
    assert result.official
    assert result.score.measured.p50_ms == 22
    assert (result.headline.p50_ms.min, result.headline.p50_ms.max) == (20, 90)


def test_one_repeat_without_power_leaves_efficiency_out():
    metered = [measurement(watts=4.0) for _ in range(5)]
    assert conclude(official_draft(metered)).score.measured.qps_per_w == pytest.approx(25)
    partial = conclude(official_draft([*metered[:4], measurement()])).score
    assert (partial.efficiency, partial.null_reasons["efficiency"]) == (None, "the meter died")


def test_watts_of_another_scope_are_not_compared_with_a_baseline():
    baseline = Reference(figures=REFERENCE, origin="report", description="", power_scope="wall")
    result = conclude(official_draft([measurement(watts=4.0, scope="cpu")], reference=baseline))
    assert result.score.efficiency is None
    assert "scope wall" in result.score.null_reasons["efficiency"]


def test_a_wrong_repeat_leaves_no_score():
    result = conclude(official_draft([*(measurement() for _ in range(4)), measurement(error=2.0)]))
    assert (result.score, result.official) == (None, False)


def skipped(batch, kind):
    return Measurement(batch=batch, status="skipped", reason=Reason(kind=kind, detail=""))


def test_the_sweep_stands_in_for_repeats_that_never_ran_but_not_for_ones_that_failed():
    assert conclude(official_draft([skipped(1, "cancelled")] * 5)).score.measured.p50_ms == 10
    assert conclude(official_draft([skipped(1, "crash")] * 5)).score is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda d: {"method": replace(d.method, min_seconds=1.9)}, "windows shorter than 2 s"),
        (lambda d: {"method": replace(d.method, min_calls=9)}, "fewer than 10 calls a window"),
        (lambda d: {"method": replace(d.method, batches=[1])}, "other batches than its tier's"),
        (lambda d: {"model": replace(d.model, sha256="0")}, "not an official model"),
        (lambda d: {"repeats": [*d.repeats[:4], skipped(1, "crash")]}, "fewer than 5 repeats"),
        (lambda d: {"repeats": [*d.repeats, measurement(error=None)]}, "outputs not checked"),
        (
            lambda d: {"batches": [*d.batches[:6], skipped(64, "cancelled")]},
            "the run was interrupted",
        ),
        (
            lambda d: {"reference": replace(d.reference, origin="report")},
            "scored against another reference",
        ),
        (lambda d: {"batches": [*d.batches[:6], skipped(64, "oom")]}, None),
        (lambda d: {"method": replace(d.method, min_seconds=60, min_calls=299)}, None),
    ],
)
def test_what_makes_a_run_unofficial(change, reason):
    draft = official_draft()
    result = conclude(replace(draft, **change(draft)))
    assert result.unofficial_reasons == ([reason] if reason else [])
    assert result.official == (reason is None)
