import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelbench.job import PowerSettings
from accelbench.measure import align, energy, power_source
from accelbench.measure.ledger import Ledger
from accelbench.measure.timeline import Timeline
from accelbench.messages import BeginModel, CloseIdle, Fault, Readings, Samples
from accelbench.report import Channel, Window

METER = Channel(name="meter", unit="W", scope="board")
COUNTER = Channel(name="counter", unit="J", scope="cpu", lag_s=0, averaging_s=0, refresh_s=0.002)
TENTHS = [step / 10 for step in range(200)]


def readings(channel, seconds, value, faults=()):
    return Readings(
        channel=channel.name,
        t_ns=[round(t * 1e9) for t in seconds],
        values=[value(t) for t in seconds],
        faults=[Fault(t_ns=round(t * 1e9), reason=reason) for t, reason in faults],
    )


def window(start, end):
    return Window(start_ns=round(start * 1e9), end_ns=round(end * 1e9), iterations=1)


def joules(channel, seconds, value, start=5.03, end=7.03, faults=()):
    timeline = Timeline()
    timeline.add(readings(channel, seconds, value, faults))
    spans = [window(start, end)]
    return energy.total_joules(
        align.trace(channel, timeline, spans, align.pace(channel, timeline)), spans
    )


def without(start, end):
    return [t for t in TENTHS if not start < t < end]


@given(st.floats(0.5, 9), st.floats(0.6, 9))
def test_a_ramp_is_integrated_exactly_wherever_the_edges_fall(start, length):
    end = start + length
    exact = 3 * length + (end**2 - start**2)
    assert joules(METER, TENTHS, lambda t: 3 + 2 * t, start, end) == pytest.approx(exact)


def test_readings_are_shifted_by_the_lag_and_half_the_averaging():
    slow = Channel(name="meter", unit="W", scope="board", lag_s=1.0, averaging_s=1.0)
    assert joules(slow, TENTHS, lambda t: 10 + (t - 1.5), 5, 7) == pytest.approx(2 * 16)


def test_the_guard_is_the_whole_response_or_3_s_where_that_is_unknown():
    timeline = Timeline()
    timeline.add(readings(METER, range(9), lambda t: 5))
    known = Channel(name="meter", unit="W", scope="board", lag_s=0.25, averaging_s=0.5)
    assert (align.pace(known, timeline).guard_s, align.pace(METER, timeline).guard_s) == (1.75, 3)
    assert align.pace(METER, timeline).min_window_s == 5


def test_a_short_hole_is_bridged_and_one_outside_the_window_is_harmless():
    assert joules(METER, without(6, 6.4), lambda t: 5) == pytest.approx(10)
    assert joules(METER, without(7.2, 12), lambda t: 5) == pytest.approx(10)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (without(6, 6.8), "hole of 0.8 s"),
        (without(4.5, 5.2), "hole of 0.7 s"),
        (without(6.9, 99), "stopped before"),
        (without(-1, 5.1), "began after"),
        (range(20), "under five readings"),
        ([5], "too few readings"),
    ],
)
def test_readings_that_cannot_carry_a_window_give_a_reason(seconds, words):
    with pytest.raises(align.NoPower, match=words):
        joules(METER, seconds, lambda t: 5)


def test_a_counter_survives_a_hole_inside_the_window_but_not_at_its_edge():
    assert joules(COUNTER, without(5.5, 6.8), lambda t: 4 * t) == pytest.approx(8)
    with pytest.raises(align.NoPower, match="hole"):
        joules(COUNTER, without(6.5, 7.8), lambda t: 4 * t)


@pytest.mark.parametrize(
    ("value", "faults", "words"),
    [
        (lambda t: 4 * min(t, 6), (), "frozen"),
        (lambda t: 4 * (t % 6), (), "restarted"),
        (lambda t: 4 * t, [(6.05, "it was reset")], "it was reset"),
    ],
)
def test_an_unsound_counter_gives_a_reason(value, faults, words):
    with pytest.raises(align.NoPower, match=words):
        joules(COUNTER, TENTHS, value, faults=faults)


def test_a_long_window_keeps_little_evidence_and_all_its_energy():
    timeline, spans = Timeline(), [window(1.01, 3600.01)]
    # Thinning by taking every n-th reading would see only one side of this.
    timeline.add(
        readings(
            METER, [n / 20 for n in range(72_100)], lambda t: 5 + 4 * math.cos(20 * math.pi * t)
        )
    )
    trace = align.trace(METER, timeline, spans, align.pace(METER, timeline))
    assert len(trace.per_window[0].t_ns) <= 1003
    assert energy.total_joules(trace, spans) == pytest.approx(5 * 3599, rel=1e-4)


def test_a_window_stays_open_until_a_sample_past_its_end_and_a_lost_message_is_seen():
    ledger, span = Ledger(), window(1, 3)
    ledger.begin(BeginModel(channels=[COUNTER], power=COUNTER, no_power_reason=""))

    def arrive(seq, seconds):
        sent_ns = round(seconds[-1] * 1e9)
        ledger.add(Samples(seq=seq, sent_ns=sent_ns, readings=[readings(COUNTER, seconds, float)]))

    arrive(1, TENTHS[:20])
    assert not ledger.has_passed(span, ledger.pace())
    arrive(3, TENTHS[25:40])
    assert ledger.has_passed(span, ledger.pace())
    assert "lost" in ledger.close_idle(CloseIdle(window=span, pace=ledger.pace())).why_not


@pytest.mark.parametrize(
    ("present", "command", "device", "chosen"),
    [
        ("cpu soc cuda:0", None, "cpu", "soc"),
        ("cpu cuda:0 cuda:1", None, "cuda:1", "cuda:1"),
        ("module cuda:0", None, "cuda:0", "module"),
        ("cuda:1 cuda:0", None, "cuda", "cuda:0"),
        ("cuda:0", None, "cpu", None),
        ("cpu soc", None, "cuda:0", None),
        ("soc power-command", "meter", "cpu", "power-command"),
    ],
)
def test_the_widest_scope_that_contains_the_device_is_scored(present, command, device, chosen):
    scopes = {"cuda:0": "accelerator", "cuda:1": "accelerator", "power-command": "cpu"}
    channels = [
        Channel(
            name=name, unit="W", scope=scopes.get(name, name), device=name * (":" in name) or None
        )
        for name in present.split()
    ]
    found = power_source.rank(channels, [], PowerSettings(command=command), device)
    assert found[0].name == chosen if chosen else found.startswith("no power source")
