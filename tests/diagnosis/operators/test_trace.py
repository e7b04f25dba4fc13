"""The trace of a stored diagnosis."""

import itertools
import json

import pytest

from accelbench.diagnosis.operators import trace

from support.diagnoses import WRONG, diagnosis, observation, sensor
from support.profiles import analysed, product, ran


def events(document, track):
    return [
        one for one in json.loads(trace.encode(document))["traceEvents"] if track in one.values()
    ]


def spans(document, track):
    return [one for one in events(document, track) if one["ph"] == "X"]


def test_operators_begin_with_submit_and_wait_and_carry_their_estimate():
    operators = analysed(ran("Relu", 1.0), product(6.0))
    found = diagnosis(observation=observation(pre_processing=4.0), operators=operators)
    before, call = spans(found, "stages")
    assert (before["name"], call["name"]) == ("pre processing", "submit and wait")
    assert call["ts"] == pytest.approx(4000, rel=0.01)
    first, second = spans(found, "operators")
    assert (first["name"], first["ts"], second["dur"]) == ("Relu", call["ts"], 6000)
    assert (second["args"]["macs"], second["args"]["bound"]) == (10**7, "compute")
    assert spans(found, "roofline estimates")[1]["dur"] == 1000


def test_no_span_overlaps_the_next_and_unstored_operators_keep_their_time():
    times_ms = [0.0001 * (1 + n * 37 % 101) / 3 for n in range(600)]
    found = diagnosis(operators=analysed(*(product(ms, rows=1) for ms in times_ms)))
    for track in ("operators", "roofline estimates"):
        ends = [(round(1e3 * one["ts"]), round(1e3 * one["dur"])) for one in spans(found, track)]
        assert all(start + took <= later for (start, took), (later, _) in itertools.pairwise(ends))
    assert sum(one["dur"] for one in spans(found, "operators")) == pytest.approx(
        1e3 * sum(times_ms)
    )


def test_sensors_are_counters_beside_the_slow_stretches():
    found = diagnosis(sensor("soc", "C", 50, 95), observation=observation(slowed=2.0))
    heat = events(found, "soc,")
    slow = spans(found, "slow stretches")
    within = [one for one in heat if any(0 <= one["ts"] - s["ts"] < s["dur"] for s in slow)]
    assert [one["args"] for one in within] == [{"C": 95}] * 8
    assert len(heat) == len(events(found, "frame,")) == 24


def test_with_wrong_outputs_there_is_nothing_to_draw():
    assert events(diagnosis(check=WRONG, observation=None, operators=None), "X") == []
