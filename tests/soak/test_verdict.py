"""A soak's figures and verdict, on simulated boards whose faults are known."""

import functools
import subprocess
import sys

import pytest
from msgspec.structs import replace

from accelbench.report import Reason
from accelbench.soak import intervals
from accelbench.soak.conclude import conclude_soak
from accelbench.soak_evidence import CHAMBER_CHANNEL, Gap, Overheat, SoakLimits

from support.soak_series import (
    CLOCK,
    COOLING,
    HOUR,
    THERMOMETER,
    WALL_TIME,
    Plant,
    Scene,
    simulate,
    soak,
    varied,
)


@functools.cache
def evidence(**scene):
    return simulate(0, Scene(**({"duration_s": 600} | scene)))


def limited(given, **limits):
    return conclude_soak(replace(given, plan=replace(given.plan, limits=SoakLimits(**limits))))


def with_strand(given, **changes):
    return replace(given, strands=[replace(given.strands[0], **changes)])


def with_intervals(given, change, start_s=0, end_s=10**9):
    parts = [
        replace(one, **change(one)) if start_s <= one.start_ns / 1e9 < end_s else one
        for one in given.strands[0].intervals
    ]
    return with_strand(given, intervals=parts)


def with_gap(given, kind, seconds=5.0):
    when = {"at_load_s": 100.0, "wall_time": WALL_TIME, "seconds": seconds}
    return replace(given, gaps=[*given.gaps, Gap(kind=kind, detail="x", model="model0", **when)])


def codes(concluded):
    return [finding.code for finding in concluded.findings]


@pytest.mark.slow
def test_at_least_95_of_100_healthy_soaks_have_no_finding():
    soaks = [conclude_soak(simulate(seed, varied(seed))) for seed in range(5000, 5100)]
    assert sum(not one.findings for one in soaks) >= 95
    assert {one.verdict.outcome for one in soaks} == {"passed"}
    drifts = [model.drift_percent for one in soaks for model in one.models]
    assert sum(drift.low <= 0 <= drift.high for drift in drifts) >= 0.9 * len(drifts)


@pytest.mark.parametrize(
    ("sensors", "signs", "remedy"),
    [
        ((THERMOMETER,), ["trip_point"], "heatsink"),
        ((COOLING,), ["cooling_state"], "heatsink"),
        ((CLOCK,), ["clock_fall"], "power supply"),
    ],
)
def test_a_throttle_is_found_with_its_onset_and_its_signs(sensors, signs, remedy):
    found = conclude_soak(evidence(sensors=sensors, plant=Plant(throttle=0.25)))
    model = found.models[0]
    assert codes(found) == ["throttled"]
    assert remedy in found.findings[0].remedy
    assert model.throttling.signs == [*signs, "throughput_fall"]
    assert 235 < model.throttling.began_s < model.throttling.by_s < 250
    assert model.throttling.time_percent == pytest.approx(60, abs=2)
    assert model.slowdown_percent == pytest.approx(25, abs=6)
    assert model.sustained_qps / model.burst_qps == pytest.approx(0.75, abs=0.06)


def test_the_onset_is_in_the_whole_soaks_time_when_models_take_turns():
    found = conclude_soak(evidence(models=2, plant=Plant(throttle=0.25, at=0.6)))
    assert [m.throttling.began_s for m in found.models] == pytest.approx([360, 455], abs=10)


@pytest.mark.parametrize("rate_hz", [None, 30.0])
@pytest.mark.parametrize("at", [0.02, 0.5])
def test_lost_speed_that_no_sensor_explains_is_not_called_throttling(rate_hz, at):
    found = soak(rate_hz=rate_hz, plant=Plant(slowdown=0.25, at=at))
    assert codes(found) == ["slowdown"]
    assert found.findings[0].at_load_s == pytest.approx(at * HOUR, abs=40)
    assert found.models[0].throttling is None


def test_a_brief_throttle_does_not_explain_a_later_slowdown():
    blip = {"sensors": {COOLING: intervals.tally([1.0])}}
    found = conclude_soak(
        with_intervals(evidence(plant=Plant(slowdown=0.3)), lambda _: blip, 50, 60)
    )
    assert codes(found) == ["throttled", "slowdown"]
    assert found.models[0].throttling.signs == ["cooling_state"]


def test_the_clock_of_a_cpu_that_waits_is_no_sign():
    fallen = evidence(sensors=(CLOCK,), plant=Plant(throttle=0.25))
    on_gpu = with_strand(fallen, backend=replace(fallen.strands[0].backend, device="gpu0"))
    paced = evidence(sensors=(CLOCK,), rate_hz=30.0, plant=Plant(throttle=0.25))
    for given in (on_gpu, paced):
        found = conclude_soak(given)
        assert codes(found) == ["slowdown"]
        assert found.models[0].null_reasons["throttling"] == "no sensor here can show it"


@pytest.mark.parametrize("trend_from", [0, 0.3])
def test_a_drift_is_found_and_fails_only_a_limit(trend_from):
    given = evidence(duration_s=HOUR, plant=Plant(drift=0.3, trend_from=trend_from))
    found = conclude_soak(given)
    assert (codes(found), found.verdict.outcome) == (["drift"], "passed")
    assert found.models[0].drift_percent.low < 28 < found.models[0].drift_percent.high
    outcomes = [limited(given, max_drift_percent=limit).verdict.outcome for limit in (10, 30, 60)]
    assert outcomes == ["failed", "inconclusive", "passed"]


def test_a_step_is_not_overstated_and_getting_faster_is_no_fault():
    step = conclude_soak(evidence(noise=0, plant=Plant(slowdown=0.2, at=0.55)))
    assert step.models[0].drift_percent.value == pytest.approx(25, abs=2)
    faster = limited(evidence(plant=Plant(drift=-0.3)), max_drift_percent=1)
    assert (codes(faster), faster.verdict.outcome) == ([], "passed")


@pytest.mark.parametrize("scene", [{}, {"restarts": 3}, {"models": 2}])
def test_a_leak_is_found_through_new_processes(scene):
    given = evidence(duration_s=2 * HOUR, plant=Plant(leak_mb_per_hour=40), **scene)
    found = limited(given, max_leak_mb_per_hour=10)
    assert (set(codes(found)), found.verdict.outcome) == ({"leak"}, "failed")
    growth = found.models[0].growth_mb_per_hour
    assert growth.low < 40 < growth.high


@pytest.mark.parametrize(
    "held_mb",
    [lambda s: 30 * (s > 400) + 30 * (s > 500), lambda s: -400 * 0.5 ** (s / 100)],
    ids=["two steps", "a slow plateau"],
)
def test_growth_that_stops_is_no_leak_and_fails_no_limit(held_mb):
    def grown(one):
        growth_mb = held_mb((one.start_ns + one.load_ns) / 1e9) - held_mb(one.start_ns / 1e9)
        return {"growth_mb": growth_mb, "growth_ns": one.load_ns}

    found = limited(with_intervals(evidence(), grown), max_leak_mb_per_hour=10)
    assert (codes(found), found.verdict.outcome) == ([], "inconclusive")
    assert "allows anything from" in found.limits[1].null_reasons["passed"]


@pytest.mark.parametrize("duration_s", [10, 30, 60, 120, 310])
def test_noise_alone_fails_no_trend_limit_of_a_short_soak(duration_s):
    limits = SoakLimits(max_leak_mb_per_hour=1, max_drift_percent=5)
    soaks = [soak(seed, duration_s=duration_s, limits=limits) for seed in range(20)]
    assert sum(one.verdict.outcome == "failed" for one in soaks) <= 1


def test_a_gross_leak_shows_within_seconds():
    assert codes(soak(duration_s=10, plant=Plant(leak_mb_per_hour=2 * HOUR))) == ["leak"]


def test_flat_memory_passes_only_a_limit_that_the_soak_was_long_enough_to_see():
    outcomes = [
        limited(evidence(noise=0), max_leak_mb_per_hour=mb).verdict.outcome for mb in (1, 5)
    ]
    assert outcomes == ["inconclusive", "passed"]


def test_one_wrong_output_fails_the_soak():
    found = conclude_soak(evidence(plant=Plant(wrong=True)))
    assert (codes(found), found.verdict.outcome) == (["wrong_output"], "failed")
    assert found.findings[0].at_load_s == pytest.approx(240, abs=5)


@pytest.mark.parametrize("kind", ["killed", "restart", "reboot"])
def test_an_outside_interruption_fails_nothing(kind):
    found = conclude_soak(with_gap(with_gap(evidence(), kind), kind))
    assert (found.verdict.outcome, found.crashes, found.gaps, found.gap_s) == ("passed", 0, 2, 10)


def test_crashes_are_always_findings_and_fail_past_their_limit():
    crashed = with_gap(evidence(), "crash", seconds=None)
    soaks = [limited(crashed, max_crashes=most) for most in (0, 1, None)]
    assert [one.verdict.outcome for one in soaks] == ["failed", "passed", "passed"]
    assert all(codes(one) == ["crash"] for one in soaks)
    assert (soaks[0].gap_s, soaks[0].null_reasons) == (None, {"gap_s": "1 gap of unknown length"})


def test_a_failure_outranks_an_early_end_which_outranks_an_unjudged_limit():
    short = evidence(stop_at=0.5, sensors=())
    hot = replace(short, overheat=Overheat(channel=THERMOMETER, temperature_c=101.0))
    given_up = with_strand(short, given_up=Reason(kind="oom", detail="no memory"), intervals=[])
    whole = evidence(sensors=())
    cases = (hot, given_up, short, replace(whole, running=True), whole)
    outcomes = [limited(case, ceiling_c=100).verdict.outcome for case in cases]
    assert outcomes == ["failed", "failed", "unfinished", "unfinished", "inconclusive"]


def test_each_model_must_have_had_its_share():
    given = evidence(models=2)
    first, second = given.strands
    uneven = [replace(first, intervals=first.intervals * 2), replace(second, intervals=[])]
    assert conclude_soak(replace(given, strands=uneven)).verdict.outcome == "unfinished"


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("max_p99_ms", lambda model: model.paced.latency_ms.p99),
        ("max_missed_percent", lambda model: model.paced.missed_percent),
        ("max_slowdown_percent", lambda model: model.slowdown_percent),
        ("max_temperature_c", lambda model: model.temperature.max_c),
    ],
)
def test_a_limit_holds_up_to_its_value(name, figure):
    given = evidence(rate_hz=30.0)
    value = figure(conclude_soak(given).models[0])
    assert limited(given, **{name: value}).verdict.outcome == "passed"
    exceeded = limited(given, **{name: value - 0.001}).verdict
    assert exceeded.outcome == "failed" and name in exceeded.detail


def test_a_p99_of_too_few_calls_can_fail_but_not_pass():
    given = evidence(duration_s=3, rate_hz=30.0)
    assert conclude_soak(given).models[0].undersampled == ["p99"]
    outcomes = [limited(given, max_p99_ms=ms).verdict.outcome for ms in (1, 10_000)]
    assert outcomes == ["failed", "inconclusive"]


def test_a_thermometer_that_died_passes_no_limit():
    died = with_intervals(evidence(), lambda _: {"sensors": {}}, 300)
    found = limited(died, max_temperature_c=90)
    assert found.verdict.outcome == "inconclusive"
    assert found.models[0].timeline.temperature_c[-1] is None
    between = with_intervals(evidence(duration_s=3), lambda _: {"sensors": {}}, 1, 2)
    assert limited(between, max_temperature_c=90).verdict.outcome == "passed"


def test_the_chamber_is_not_the_device():
    oven = {"sensors": {CHAMBER_CHANNEL: intervals.tally([120.0])}}
    given = with_intervals(evidence(sensors=(CHAMBER_CHANNEL,)), lambda _: oven)
    model = conclude_soak(given).models[0]
    assert (model.chamber.max_c, model.temperature, model.timeline.chamber_c[0]) == (120, None, 120)


def test_figures_are_of_all_calls_together():
    given = with_strand(evidence(noise=0, plant=Plant(slowdown=0.9, at=0.5)), batch=4)
    model = conclude_soak(given).models[0]
    # Half of the time, but a tenth of the calls, took 80 ms.
    assert model.latency_ms.p50 == pytest.approx(8, rel=0.02)
    assert model.latency_ms.p95 == pytest.approx(80, rel=0.03)
    assert model.qps == pytest.approx(4000 / model.latency_ms.mean)
    assert model.power.joules_per_item == pytest.approx(6 * model.load_s / (4 * model.calls))


def test_power_is_of_the_metered_time_or_null():
    lost = {"joules": 0.0, "metered_ns": 0, "no_power_reason": "the meter died"}
    power = conclude_soak(with_intervals(evidence(), lambda _: lost, 540)).models[0].power
    assert (power.mean_w, power.metered_percent) == (pytest.approx(6), pytest.approx(90, abs=1))
    found = conclude_soak(with_intervals(evidence(), lambda _: lost, 300))
    assert found.models[0].power is None
    assert found.models[0].null_reasons["power"].endswith("was metered: the meter died")
    assert [advice.code for advice in found.warnings] == ["power_lost"]


def test_doubts_are_warnings_and_fail_nothing():
    def doubtful(one):
        return {"checks": 0, "other_cpu_ns": one.load_ns, "joules": 0.0, "metered_ns": 0}

    found = conclude_soak(with_intervals(evidence(sensors=()), doubtful))
    warned = [advice.code for advice in found.warnings]
    assert warned == ["unchecked", "no_power", "no_temperature", "busy_machine"]
    assert found.verdict.outcome == "passed"


@pytest.mark.parametrize("kept", range(16))
def test_every_null_figure_of_a_young_soak_has_its_reason(kept):
    young = with_strand(evidence(), intervals=evidence().strands[0].intervals[:kept])
    found = limited(young, **dict.fromkeys(SoakLimits.__struct_fields__, 100))
    model = found.models[0]
    nulls = {key for key in model.__struct_fields__ if getattr(model, key) is None}
    assert nulls == model.null_reasons.keys()
    assert found.verdict.outcome == "unfinished"


def test_concluding_imports_no_numpy():
    script = "import sys, accelbench.soak.conclude; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
