import pytest

from accelbench.analysis.advice import advise
from accelbench.measure.conclude import conclude
from accelbench.report import Channel

from support.evidence import measurement, official_draft

CHANNELS = [
    Channel(name="soc", unit="C", limit=80),
    Channel(name="no trip point", unit="C"),
    Channel(name="cooling", unit="state"),
    Channel(name="under-voltage:firmware", unit="state"),
    Channel(name="throttle:gpu0-heat", unit="state", device="cuda:0"),
    Channel(name="big", unit="MHz", limit=2400),
    Channel(name="little", unit="MHz", limit=1800),
]


def codes(*odd_repeats, **every):
    """For a healthy metered run, with `every` applied throughout and some repeats replaced."""
    every = {"watts": 5.0} | every
    repeats = [measurement(**every | changes) for changes in (*odd_repeats, *[{}] * 5)[:5]]
    draft = official_draft(repeats, batches=[measurement(**every)], channels=CHANNELS)
    warnings = advise(conclude(draft))
    assert all(advice.remedy for advice in warnings)
    return [advice.code for advice in warnings]


def test_a_healthy_run_has_no_warning():
    sensors = [
        ("soc", "C", 79),
        ("big", "MHz", 2400),
        ("little", "MHz", 408),
        ("cooling", "state", 0),
    ]
    sensors += [("throttle:gpu0-heat", "state", 1), ("frequency:ddr", "MHz", 4000)]
    assert codes({"ms": 10.3}, sensors=sensors, others=0.05) == []


def test_repeats_that_agree_with_each_other_but_not_with_the_sweep_are_noisy():
    drifted = official_draft([measurement(ms=12, watts=5.0) for _ in range(5)])
    assert "noisy" in [advice.code for advice in advise(conclude(drifted))]


@pytest.mark.parametrize(
    ("odd", "every", "code"),
    [
        ({"sensors": [("soc", "C", 80)]}, {}, "throttled"),
        ({"sensors": [("no trip point", "C", 95)]}, {}, "throttled"),
        ({"sensors": [("cooling", "state", 1)]}, {}, "throttled"),
        ({"sensors": [("big", "MHz", 1800)]}, {"sensors": [("big", "MHz", 2400)]}, "throttled"),
        ({}, {"sensors": [("big", "MHz", 600)]}, "throttled"),
        ({"sensors": [("under-voltage:firmware", "state", 1)]}, {}, "under_voltage"),
        ({"sensors": [("gpu", "W", 37.4), ("gpu:sampled", "W", 65)]}, {}, "power_mismatch"),
        ({"others": 0.5}, {}, "busy_machine"),
        ({"ms": 13}, {}, "noisy"),
        ({"calls": 298}, {}, "few_samples"),
        ({"watts": None}, {}, "power_lost"),
        ({"error": None}, {}, "unchecked"),
        ({"error": 2.0}, {}, "wrong_output"),
    ],
)
def test_each_trouble_has_its_own_warning(odd, every, code):
    assert codes(odd, **every) == [code]


CALM = [("cooling", "state", 0), ("under-voltage:firmware", "state", 0)]


@pytest.mark.parametrize(
    ("last", "channels", "throttled", "under_voltage"),
    [
        (CALM, CHANNELS, False, False),
        ([("cooling", "state", 2), CALM[1]], CHANNELS, True, False),
        ([CALM[0], ("under-voltage:firmware", "state", 1)], CHANNELS, False, True),
        ([*CALM, ("no trip point", "C", 95)], CHANNELS, None, False),
        ([*CALM, ("soc", "C", 81)], CHANNELS, None, False),
        ([CALM[1], ("soc", "C", 81)], CHANNELS, True, False),
        ([], CHANNELS, None, None),
        (CALM, CHANNELS[:1], None, None),
    ],
    ids=[
        "calm",
        "cooled",
        "dip",
        "only hot",
        "a trip point that slowed nothing",
        "a trip point alone",
        "one window unread",
        "only a thermometer",
    ],
)
def test_a_no_takes_a_sensor_that_watched_every_window(last, channels, throttled, under_voltage):
    batches, repeats = [measurement(sensors=CALM)], [measurement(sensors=last)]
    health = conclude(official_draft(repeats, batches=batches, channels=channels)).health
    assert (health.throttled, health.under_voltage) == (throttled, under_voltage)
    assert ("throttled" in health.null_reasons) == (throttled is None)
