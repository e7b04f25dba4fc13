"""Learning a source's period, and energy from sources that average, lag and step."""

import random
import statistics

import pytest

from accelbench.measure import align, refresh, response, uncertainty
from accelbench.measure.timeline import Timeline
from accelbench.messages import Readings
from accelbench.report import Channel, Window
from accelbench.sensors.freeze import FreezeWatch

from support.simulated import KINDS, Board, outcome

METER = Channel(name="meter", unit="W", scope="board")
LIVE = Channel(name="battery", unit="W", scope="board", must_move=True)


def polled(value, seconds=20):
    timeline, times = Timeline(), [step / 10 + 0.03 for step in range(seconds * 10)]
    t_ns = [round(t * 1e9) for t in times]
    timeline.add(Readings(channel="meter", t_ns=t_ns, values=list(map(value, times)), faults=[]))
    return timeline


@pytest.mark.parametrize("name", KINDS)
def test_energy_is_within_2_percent_and_mostly_within_its_uncertainty(name):
    runs = [outcome(KINDS[name], seed) for seed in range(40)]
    given = [run for run in runs if run.error is not None]
    assert max(abs(run.error) for run in given) < 0.02
    assert sum(abs(run.error) <= run.uncertainty for run in given) >= 36
    assert statistics.median(run.uncertainty for run in given) < 0.03


def test_a_bare_window_on_the_same_sensor_is_far_out():
    runs = [outcome(KINDS["all at once, polled"], seed) for seed in range(10)]
    assert statistics.median(run.bare_error for run in runs) < -0.15


@pytest.mark.parametrize(
    ("value", "period_s"),
    [
        (lambda t: 5 + t // 0.4 % 3, 0.4),
        (lambda t: 5 + t // 1 % 2, 1.0),
        (lambda t: 5 + t, 0.1),
        (lambda t: 5, 0.1),
        (lambda t: 3 if t % 4 < 1 else 9, 0.1),
        (lambda t: 3 if t % 6 < 3 else 9, 0.1),
    ],
    ids=["0.4 s", "1 s", "always new", "constant", "a run's steps", "even steps"],
)
def test_the_period_is_that_of_new_values(value, period_s):
    assert refresh.period_s(METER, polled(value)) == pytest.approx(period_s, rel=0.05)


def test_a_live_sensor_is_not_used_until_it_has_been_seen_to_move():
    assert "frozen or too slow" in align.pace(LIVE, polled(lambda t: 9.5)).problem
    assert align.pace(LIVE, polled(lambda t: 9 + t // 8)).min_window_s == pytest.approx(40)

    declared = Channel(name="gpu", unit="W", scope="soc", must_move=True, refresh_s=1)
    timeline = polled(lambda t: 9.5)
    loaded = [Window(start_ns=5 * 10**9, end_ns=11 * 10**9, iterations=9)]
    with pytest.raises(align.NoPower, match="frozen"):
        align.trace(declared, timeline, loaded, align.pace(declared, timeline))

    timeline = polled(lambda t: 9.5 + 0.04 * (min(t, 3) // 1 % 2))
    pace = align.pace(declared, timeline)
    assert align.trace(declared, timeline, loaded, pace, 2 * 10**9)
    with pytest.raises(align.NoPower, match="frozen"):
        align.trace(declared, timeline, loaded, pace, 4 * 10**9)


def test_whole_watts_are_uncertain_by_half_a_watt():
    windows = [Window(start_ns=5 * 10**9, end_ns=7 * 10**9, iterations=9)]
    for watts, doubt_w in ((7, 0.5), (7.4, 0.05)):
        timeline = polled(lambda t, watts=watts: watts)
        trace = align.trace(METER, timeline, windows, align.pace(METER, timeline))
        assert uncertainty.joules(trace, windows) == pytest.approx(2 * doubt_w)


@pytest.mark.parametrize(
    ("before", "is_frozen"),
    [
        (lambda draw, step: draw.gauss(5, 0.05), True),
        (lambda draw, step: draw.choice((3, 4)), False),
        (lambda draw, step: 3 + step / 10, False),
    ],
    ids=["noisy", "whole watts", "a clean ramp"],
)
def test_only_a_noisy_source_that_holds_still_is_frozen(before, is_frozen):
    watch, draw = FreezeWatch(), random.Random(1)
    assert not any(watch.is_frozen(step * 10**8, before(draw, step)) for step in range(30))
    held = [watch.is_frozen(step * 10**8, 7.0) for step in range(30, 60)]
    assert (held[5], held[-1]) == (False, is_frozen)
    assert not watch.is_frozen(60 * 10**8, 7.1)


def stepped(name, times_idle, seed):
    board = Board(KINDS[name], seed)
    board.spend(3)
    starts_s = [board.spend(5.25, times_idle if step % 2 else 1) for step in range(5)]
    edges_ns = [round(t * 1e9) for t in (*starts_s, board.now_s)]
    return response.analyse(board.kind.channel(), board.ledger.timelines["meter"], edges_ns)


@pytest.mark.parametrize(
    "name", ["1 s averaging", "1 Hz refresh", "500 ms lag", "counter that steps at 1 Hz"]
)
def test_steps_of_load_show_the_period_the_lag_and_the_averaging(name):
    kind = KINDS[name]
    for seed in range(10):
        found, within_s = stepped(name, 2, seed), 0.15 + kind.refresh_s / 4
        assert found.responds
        assert found.period_s == pytest.approx(kind.refresh_s, rel=0.1)
        assert found.lag_s == pytest.approx(kind.lag_s, abs=within_s)
        assert found.averaging_s == pytest.approx(kind.averaging_s, abs=2 * within_s)
        assert found.loaded_w == pytest.approx(2 * found.idle_w, rel=0.05)


def test_noise_does_not_pass_for_an_answer():
    found = [stepped("1 Hz refresh", 1, seed) for seed in range(50)]
    assert {(one.responds, one.lag_s) for one in found} == {(False, None)}
