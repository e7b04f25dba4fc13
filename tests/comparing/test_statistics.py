import math
import random
from collections import Counter

import pytest

from accelbench.comparing import intervals, stopping

from support import pairs

TRIALS = 600


@pytest.mark.parametrize(
    ("alpha", "freedom", "tabled"),
    [
        (0.05, 1, 12.706),
        (0.05, 2, 4.303),
        (0.05, 5, 2.571),
        (0.05, 30, 2.042),
        (0.002, 5, 5.893),
        (0.002, 12, 3.930),
        (0.002, 120, 3.160),
    ],
)
def test_students_t_is_as_tabled(alpha, freedom, tabled):
    assert intervals.t_quantile(alpha, freedom) == pytest.approx(tabled, abs=6e-4)


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((1.1, 9), "slower"),
        ((-9, -1.1), "faster"),
        ((-1, 1), "same"),
        ((0.2, 0.8), "same"),
        ((0.5, 9), "inconclusive"),
        ((-2, 0.5), "inconclusive"),
        (None, "inconclusive"),
    ],
)
def test_a_verdict_takes_the_whole_interval(interval, verdict):
    assert intervals.verdict(interval, 1) == verdict


def verdicts(true_percent, noise, most, threshold):
    chance, found = random.Random(1), Counter()
    for _ in range(TRIALS):
        ended = pairs.played(
            lambda: math.log1p(true_percent / 100) + noise(chance), most, threshold
        )
        interval = stopping.latency_change(ended).interval_percent
        found[intervals.verdict(interval, threshold)] += 1
    return found


def normal(chance):
    return chance.gauss(0, 0.015)


def sometimes_spoilt(chance):
    return chance.gauss(0, 0.3 if chance.random() < 0.1 else 0.015)


@pytest.mark.parametrize("noise", [normal, sometimes_spoilt])
@pytest.mark.parametrize("most", [3, 12, 36])
def test_equal_models_differ_at_most_one_time_in_twenty_even_with_no_threshold(noise, most):
    found = verdicts(0, noise, most, threshold=0)
    assert found["slower"] + found["faster"] <= 0.05 * TRIALS


def test_a_look_after_every_pair_would_not_keep_that_rate(monkeypatch):
    monkeypatch.setattr(stopping, "LOOKS", range(3, 21))
    monkeypatch.setattr(stopping, "_EARLY_ALPHA", stopping.ALPHA)
    found = verdicts(0, normal, 20, threshold=0)
    assert found["slower"] + found["faster"] > 0.15 * TRIALS


@pytest.mark.parametrize("noise", [normal, sometimes_spoilt])
def test_three_percent_is_found(noise):
    assert verdicts(3, noise, 25, threshold=1)["slower"] >= 0.9 * TRIALS


def test_a_change_beyond_the_threshold_is_seldom_called_the_same():
    assert verdicts(1.01, lambda chance: chance.gauss(0, 0.005), 25, 1)["same"] <= 0.025 * TRIALS


def test_a_plain_difference_stops_at_the_first_look():
    chance = random.Random(1)
    ended = pairs.played(lambda: 0.5 + normal(chance), 100, 1)
    assert (len(ended.pairs), ended.ended) == (stopping.LOOKS[0], "verdict")


def test_a_spoilt_round_does_not_move_its_pair():
    assert stopping.observation(pairs.pair(0.03, 0.9, 0.03, -0.7, 0.03)) == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("counts", "spreads"), [((5, 5), (1, 1)), ((5, 3), (1, 3)), ((5, 1), (1, 1))]
)
def test_the_interval_for_saved_runs_covers_the_truth(counts, spreads):
    chance, covered = random.Random(2), 0
    for _ in range(TRIALS):
        baseline, candidate = (
            [middle * math.exp(chance.gauss(0, spread / 100)) for _ in range(count)]
            for middle, count, spread in zip((10, 11), counts, spreads, strict=True)
        )
        low, high = intervals.unpaired(baseline, candidate, 0.05).as_change().interval_percent
        covered += low <= 10 <= high
    assert 0.93 <= covered / TRIALS <= 0.99
