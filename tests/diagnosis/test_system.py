"""Slow stretches, what they are related to, and findings of the class system."""

import pytest
from msgspec.structs import replace

from accelbench.diagnosis_evidence import Process, Usage

from support.diagnoses import SLICE_NS, diagnosis, kinds, observation, sensor, usage

IN_SPELLS = observation(slowed=2.5)  # A third of the time at 40% of the speed: a fifth is lost.
HOT = sensor("temperature:cpu", "C", 91, limit=85)
COOLING, IDLE_COOLING = (sensor("cooling:cpufreq-cpu0", "state", state) for state in (3, 0))


def clock(mhz, in_spells=None):
    return sensor("clock:policy0", "MHz", mhz, in_spells, limit=1800)


def system(*sensors, **changes):
    found = diagnosis(*sensors, **changes).findings
    return {one.kind: one.share_percent for one in found if one.class_ == "system"}


def test_slow_stretches_are_placed_and_priced():
    found = diagnosis(sensor("temperature:cpu", "C", 50), observation=IN_SPELLS)
    record = found.resources
    spans = [(one.start_ns // SLICE_NS, one.end_ns // SLICE_NS) for one in record.stretches]
    assert spans == [(4, 8), (16, 20)]
    assert [one.slower_percent for one in record.stretches] == pytest.approx([150, 150])
    assert record.stretches_percent == pytest.approx(20)
    assert kinds(found) == ["model/workload"]
    assert "no signal that is read here moved with them" in found.notes[0]


@pytest.mark.parametrize(
    ("signal", "device", "kind"),
    [
        (clock(1800, 1500), "cpu", "low_clock"),
        (clock(1500, 1800), "cpu", None),
        (clock(1800, 1790), "cpu", None),
        (clock(1800, 600), "npu", None),
        (sensor("frequency:npu", "MHz", 1000, 500), "npu", "low_clock"),
        (sensor("cooling:cpufreq-cpu0", "state", 0, 2), "cpu", "throttling"),
        (sensor("under-voltage:now", "state", 0, 1), "cpu", "under_voltage"),
        (sensor("throttle:gpu0-heat", "state", 0, 1, device="cuda:0"), "cuda", "throttling"),
        (sensor("throttle:gpu0-heat", "state", 0, 1, device="cuda:0"), "cpu", None),
        (sensor("temperature:cpu", "C", 50, 60, limit=85), "cpu", None),
        (sensor("pressure:memory", "%", 0, 25), "cpu", "memory_pressure"),
        (sensor("pressure:io", "%", 0, 40), "cpu", "shared_device"),
        (sensor("bandwidth:ddr", "MB/s", 4000, 9000), "npu", "shared_device"),
        (sensor("load:bpu0", "%", 60, 99), "npu", "shared_device"),
        (sensor("load:bpu0", "%", 99, 60), "npu", None),
        (sensor("load:bpu0", "%", 100), "npu", None),
        (sensor("load:bpu0", "%", 60, 99), "cpu", None),
    ],
)
def test_a_signal_explains_slow_stretches_only_by_moving_the_harmful_way(signal, device, kind):
    found = system(signal, device=device, observation=IN_SPELLS)
    assert found == pytest.approx({kind: 20} if kind else {})


def test_a_signal_that_moves_while_the_frames_do_not_is_no_finding():
    busy, flag = sensor("load:bpu0", "%", 10, 99), sensor("throttle:npu-heat", "state", 0, 1)
    assert system(busy, flag, device="npu") == {}


def test_two_slow_slices_could_be_chance():
    brief = replace(IN_SPELLS, slices=IN_SPELLS.slices[:6])
    record = diagnosis(clock(1800, 900), observation=brief).resources
    (relation,) = (one for one in record.relations if one.unit == "MHz")
    assert (relation.correlation, relation.explains) == (pytest.approx(-1), False)


def test_readings_from_another_time_are_related_to_nothing():
    channel, series = clock(600)
    stale = replace(series, t_ns=[t_ns + 10**10 for t_ns in series.t_ns])
    assert system((channel, stale)) == {}


@pytest.mark.parametrize(
    ("sensors", "expected"),
    [
        ((HOT, COOLING, clock(900)), {"throttling": 50}),
        ((HOT, IDLE_COOLING, clock(1350)), {"throttling": 25}),
        ((HOT, IDLE_COOLING, clock(1800)), {}),
        ((COOLING,), {"throttling": None}),
        ((HOT,), {"throttling": None}),
        ((clock(450),), {"low_clock": 75}),
        ((clock(1400),), {}),  # All cores together seldom reach a turbo clock.
    ],
)
def test_a_throttle_that_lasts_throughout_is_priced_by_the_clock(sensors, expected):
    assert system(*sensors) == pytest.approx(expected)


def test_steady_memory_pressure_says_what_its_share_assumes():
    first = diagnosis(sensor("pressure:memory", "%", 30)).findings[0]
    assert (first.kind, first.share_percent) == ("memory_pressure", 30)
    assert "The share assumes" in first.evidence[0].text


def test_an_unknown_share_is_null_with_its_reason():
    found = diagnosis(COOLING)
    assert found.findings[0].null_reasons["share_percent"]
    assert found.experiment.null_reasons["expected_change_percent"]


def test_a_cpu_that_mostly_waits_may_clock_down():
    assert system(clock(450), observation=observation(10, pre_processing=30)) == {}


@pytest.mark.parametrize(
    ("counted", "expected"),
    [
        (usage(own=1.5, waited=0.5, other=0.5), {"cpu_contention": 25}),
        (usage(own=1.0, waited=0.0, other=1.0), {}),  # The other core is not wanted.
        (usage(own=2.0, waited=30.0, other=0.02), {}),  # It waits behind its own threads.
        (usage(own=1.4, waited=0.0, other=0.0, stolen=0.6), {"cpu_steal": 30}),
        (usage(own=0.05, waited=0.05, other=1.9), {}),  # It hardly needs a CPU.
        (usage(own=0.5, waited=0.5, other=0.0, quota=50), {"cpu_quota": 50}),
        (Usage(), {}),
    ],
)
def test_other_load_counts_only_as_far_as_the_process_waited_for_it(counted, expected):
    assert system(observation=observation(whole=counted)) == pytest.approx(expected)


def test_a_neighbour_on_another_core_is_found_by_the_stretches_that_it_slows():
    seen = observation(slowed=2.5, when_slow=usage(own=1.0, waited=0.0, other=1.0))
    assert system(observation=seen) == pytest.approx({"cpu_contention": 20})


def test_processes_are_named_or_the_reason_is_given():
    counted, hog = usage(1.0, 1.0, 1.0), Process(name="ffmpeg", pid=42, cores=1.0)
    named = diagnosis(observation=observation(whole=counted, processes=[hog]))
    assert "ffmpeg (pid 42)" in named.findings[0].evidence[-1].text
    assert "taskset" in named.experiment.action
    assert named.experiment.risk
    assert named.experiment.change is None
    unnamed = diagnosis(observation=observation(whole=counted, processes=None))
    assert "daemon" in unnamed.resources.null_reasons["processes"]


def test_this_machines_state_says_nothing_of_a_browser_on_another():
    seen = observation(whole=usage(0.5, 1.5, 1.5))
    assert system(COOLING, device="elsewhere", observation=seen) == {}
